package main

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"sluice/internal/offline/output"
	"sluice/internal/offline/replay"
	"sluice/internal/offline/report"
)

const (
	defaultReplayMTU = 1500
	smallestMTU      = 68
	largestMTU       = 65535
)

// refuseEmptyFlags catches the likes of --out "$UNSET", which would otherwise pass for a flag left out,
// and of --out --json, which would name a file after the next flag.
func refuseEmptyFlags(cmd *cobra.Command, _ []string) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if value := flag.Value.String(); value == "" || value == "[]" {
			err = usageError{fmt.Errorf("--%s is empty; give it a value or leave it out", flag.Name)}
		} else if strings.HasPrefix(value, "--") {
			err = usageError{fmt.Errorf("--%s needs a value before %q", flag.Name, value)}
		}
	})
	return err
}

// viewFlags say how replay and fit see a capture.
type viewFlags struct {
	local []string
	mtu   int
}

func (f *viewFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringSliceVar(&f.local, "local", nil, "split the capture: what comes from this `ADDR|CIDR` is egress, the rest ingress (repeatable)")
	cmd.Flags().IntVar(&f.mtu, "mtu", 0, "cut TCP super-packets into segments of at most `N` bytes, as the live path does")
}

func (f *viewFlags) view(cmd *cobra.Command) (replay.View, error) {
	view := replay.View{MTU: f.mtu}
	if cmd.Flags().Changed("mtu") && (f.mtu < smallestMTU || f.mtu > largestMTU) {
		return view, usageError{fmt.Errorf("--mtu %d is out of range; use %d to %d, usually %d", f.mtu, smallestMTU, largestMTU, defaultReplayMTU)}
	}
	for _, text := range f.local {
		text = strings.TrimSpace(text)
		prefix, err := netip.ParsePrefix(text)
		if address, notBare := netip.ParseAddr(text); notBare == nil {
			prefix, err = address.Prefix(address.BitLen())
		}
		if err != nil {
			return view, usageError{fmt.Errorf("--local: %q is not an address or a network; write it as in 192.0.2.10 or 2001:db8::/32", text)}
		}
		view.Local = append(view.Local, prefix)
	}
	return view, nil
}

// captureInput is a capture being read, with a progress bar if standard error is a terminal.
type captureInput struct {
	*replay.Source
	name     string
	file     *os.File
	progress *progressbar.ProgressBar
}

func openCapture(path string, view replay.View) (in *captureInput, err error) {
	in = &captureInput{name: report.Printable(path), file: os.Stdin}
	switch {
	case path != output.Standard:
		if in.file, err = os.Open(path); err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", in.name, errors.Unwrap(err))
		}
	case term.IsTerminal(int(os.Stdin.Fd())):
		return nil, usageError{errors.New("standard input is a terminal; pipe a capture in, as in: tcpdump -w - | sluice ... -")}
	default:
		in.name = "standard input"
	}
	if in.Source, err = replay.NewSource(in, view); err != nil {
		in.close()
		return nil, fmt.Errorf("%s: %w", in.name, err)
	}
	return in, nil
}

func (in *captureInput) showProgress() {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return
	}
	size := int64(-1)
	if info, err := in.file.Stat(); err == nil && info.Mode().IsRegular() {
		size = info.Size()
	}
	in.progress = progressbar.NewOptions64(size,
		progressbar.OptionSetWriter(os.Stderr), progressbar.OptionShowBytes(true), progressbar.OptionShowCount(), progressbar.OptionSetWidth(24),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(), progressbar.OptionSetSpinnerChangeInterval(0))
}

func (in *captureInput) Read(buffer []byte) (int, error) {
	n, err := in.file.Read(buffer)
	if in.progress != nil {
		_ = in.progress.Add(n) // a bar that cannot be drawn is no reason to stop
	}
	return n, err
}

func (in *captureInput) hideProgress() {
	if in.progress != nil {
		_ = in.progress.Finish()
	}
}

func (in *captureInput) close() {
	in.hideProgress()
	_ = in.file.Close() // it was only read
}

// incomplete is the failure to end with once the results of a damaged capture have been given.
func (in *captureInput) incomplete() error {
	if in.Damage() != nil {
		return fmt.Errorf("%s could not be read to its end, so the results are incomplete", in.name)
	}
	return nil
}
