package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"sluice/internal/daemon/control"
	"sluice/internal/offline/pcap"
	"sluice/internal/ui/recorder"
)

// captureGrace lets the packets that arrived just before the end reach the file.
const captureGrace = 100 * time.Millisecond

type captureFlags struct {
	request  control.CaptureRequest
	path     string
	count    uint64
	duration time.Duration
}

func newCaptureCommand() *cobra.Command {
	var flags captureFlags
	cmd := &cobra.Command{
		Use:   "capture --dev IF [--class C] -w FILE|-",
		Short: "Record what enters a running shaper",
		Long: `Capture records packets as they enter the shaper, before any is delayed, marked
or dropped, for Wireshark or for "sluice replay". Super-packets are written as
their segments. It runs until interrupted, or to --count or --duration.

A .pcapng file also keeps the direction and each packet's mark, owner and host
behind NAT, so that a replay treats it as the daemon did.`,
		Example: `  sluice capture --dev eth0 --duration 30s -w now.pcapng
  sluice capture --dev eth0 --class voice -w - | wireshark -k -i -`,
		Args: noArguments,
		RunE: withDaemon(flags.record),
	}
	addDevFlag(cmd)
	cmd.Flags().StringVarP(&flags.path, "write", "w", "", "the pcap or pcapng `FILE` to write, or - for standard output")
	addSingleFlag(cmd, "class", "record only this `CLASS` and those below it")
	cmd.Flags().StringVar(&flags.request.Direction, "direction", "", "which `WAY`: egress or ingress (default egress, if that is shaped)")
	cmd.Flags().Uint64VarP(&flags.count, "count", "c", 0, "stop after `N` packets")
	cmd.Flags().DurationVar(&flags.duration, "duration", 0, "stop after this `TIME`")
	cobra.CheckErr(cmd.MarkFlagRequired("write"))
	completeWith(cmd, "direction", "egress", "ingress")
	return cmd
}

func (f *captureFlags) record(cmd *cobra.Command, daemon control.Address) (err error) {
	if f.path == "-" && term.IsTerminal(int(os.Stdout.Fd())) {
		return usageError{errors.New("a capture would garble the terminal; pipe it to a program, or give -w a file")}
	}
	ending, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithCancel(cmd.Context())
	defer cancel()
	context.AfterFunc(ending, func() { stop(); time.AfterFunc(captureGrace, cancel) })

	format := pcap.FormatFor(f.path, pcap.Pcap)
	f.request.Class, f.request.Notes = cmd.Flag("class").Value.String(), format == pcap.PcapNG
	stream, err := daemon.Capture(ctx, f.request)
	if err != nil {
		return err
	}
	defer stream.Close() //nolint:errcheck // only read
	if f.duration > 0 {  // from now, since a busy daemon may have taken a while to answer
		defer time.AfterFunc(f.duration, stop).Stop()
	}
	var output io.WriteCloser = os.Stdout
	if f.path != "-" {
		// Only now, so that a refusal spoils no file. Packets are private, and so is the file.
		if output, err = os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600); err != nil {
			return err
		}
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "recording on %s; press Ctrl-C to stop\n", daemon.Dev)
	result, err := recorder.Copy(output, format, daemon.Dev, stream, f.count)
	if errors.Is(err, context.Canceled) {
		err = nil
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "%d packets recorded\n", result.Written)
	if result.Missed > 0 {
		printWarnings(cmd, []string{fmt.Sprintf("%d frames are missing, because they came faster than they could be written", result.Missed)})
	}
	return errors.Join(err, output.Close())
}
