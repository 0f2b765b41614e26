// Sluice is a traffic shaper for Linux. Run "sluice help" for its commands.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// usageError is a wrong call or configuration.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func main() {
	root := newRootCommand()
	// Whatever cobra refuses before a command starts is a wrong call.
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := cmd.ValidateRequiredFlags()
		started = err == nil
		return err
	}
	cmd, err := root.ExecuteC()
	switch {
	case err == nil:
	case !started:
		fmt.Fprintf(os.Stderr, "sluice: %s; see \"%s --help\"\n", strings.Join(strings.Fields(err.Error()), " "), cmd.CommandPath())
		os.Exit(exitUsage)
	case errors.As(err, new(usageError)):
		fmt.Fprintln(os.Stderr, "sluice:", err)
		os.Exit(exitUsage)
	default:
		fmt.Fprintln(os.Stderr, "sluice:", err)
		os.Exit(exitFailure)
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "sluice",
		Short: "Shape a Linux interface's traffic, or see what a limit would do to a capture",
		Long: `Sluice shapes the traffic of a Linux interface with token buckets, leaky
buckets and a fair queue. The same engine replays captures, to show what a
limit would do before it is switched on.`,
		Example: `  sluice demo
  sudo sluice run --dev eth0 --rate 95mbit
  sluice replay traffic.pcap --rate 1mbit --html report.html`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(portableCommands()...)
	root.AddCommand(linuxCommands()...)
	return root
}

func printWarnings(cmd *cobra.Command, warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(cmd.ErrOrStderr(), "sluice: warning:", warning)
	}
}
