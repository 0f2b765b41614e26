package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"sluice/internal/daemon/api"
	"sluice/internal/daemon/control"
	"sluice/internal/ui/top"
)

func newTopCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "top [--dev IF] [--class NAME]",
		Short: "Watch the running daemons live",
		Long: `Top shows what status shows, every second, with charts of rate and delay and the
busiest hosts and flows. It waits for a daemon that stops to come back.

  /             search the classes by name, or with a slash by path
  s, S, r       sort by the next or the last column; reverse
  arrows, page keys, home, end    scroll; d moves to the other direction
  enter, esc    show only the class under the cursor; go back
  tab, i        the next interface; a list of them all
  space, q      pause; quit`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !term.IsTerminal(int(os.Stdout.Fd())) {
				return usageError{errors.New(`top needs a terminal; for a pipe or a file, use "sluice status"`)}
			}
			class, err := classFlag(cmd)
			if err != nil {
				return err
			}
			ask := askDaemons(cmd)
			// Waiting would cure neither a wrong call nor a want of permission.
			statuses, err := ask(api.Query{Class: class, Totals: true})
			if err == nil {
				_, err = keepClass(statuses, class)
			}
			if err != nil && !errors.Is(err, control.ErrNoDaemon) {
				return asUsageError(err)
			}
			return top.Run(ask, class)
		},
	}
	addInterfaceFlag(cmd, "show only this `INTERFACE`, or those of the daemon with this name")
	addClassFlag(cmd)
	return cmd
}
