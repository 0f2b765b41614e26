package main

import (
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"sluice/internal/offline/output"
)

// replayOutputs are the files that a replay writes.
type replayOutputs struct {
	shaped, rows, page replayOutput

	files   output.Set
	packers []*gzip.Writer
}

type replayOutput struct {
	flag, path string
	writer     io.Writer // nil if it was not asked for
}

func (o *replayOutputs) wanted() (wanted []*replayOutput) {
	for _, out := range []*replayOutput{&o.shaped, &o.rows, &o.page} {
		if out.path != "" {
			wanted = append(wanted, out)
		}
	}
	return wanted
}

// check refuses outputs that would destroy an input or each other, and reports whether one takes standard output.
func (o *replayOutputs) check(inputs []string, json bool) (takesStdout bool, err error) {
	onStdout := ""
	if json {
		onStdout = "json"
	}
	for _, input := range inputs {
		if output.Overwrites(output.Standard, input) {
			return false, usageError{fmt.Errorf("standard output is the input %s; redirect it elsewhere", input)}
		}
	}
	wanted := o.wanted()
	for i, out := range wanted {
		for _, input := range inputs {
			if output.Overwrites(out.path, input) {
				return false, usageError{fmt.Errorf("--%s %s would overwrite the input %s; choose another name", out.flag, out.path, input)}
			}
		}
		for _, other := range wanted[:i] {
			if other.path != output.Standard && output.Overwrites(out.path, other.path) {
				return false, usageError{fmt.Errorf("--%s and --%s are the same file, %s; give each its own", other.flag, out.flag, out.path)}
			}
		}
		if output.IsStdout(out.path) {
			if onStdout != "" {
				return false, usageError{fmt.Errorf("--%s and --%s would both write to standard output; send one to a file", onStdout, out.flag)}
			}
			onStdout, takesStdout = out.flag, true
		}
	}
	return takesStdout, nil
}

func (o *replayOutputs) create() (err error) {
	for _, out := range o.wanted() {
		if out.writer, err = o.files.Create(out.path); err != nil {
			return err
		}
		if strings.HasSuffix(strings.ToLower(out.path), ".gz") {
			packer := gzip.NewWriter(out.writer)
			out.writer, o.packers = packer, append(o.packers, packer)
		}
	}
	return nil
}

func (o *replayOutputs) commit() error {
	for _, packer := range o.packers {
		if err := packer.Close(); err != nil {
			return err
		}
	}
	return o.files.Commit()
}

// discardOnSignal ends the program from the side, because the replay may be blocked on a pipe.
func (o *replayOutputs) discardOnSignal(clearLine func()) {
	signal.Ignore(syscall.SIGPIPE) // the write fails instead, and the usual clean-up follows
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(interrupts, syscall.SIGHUP)
	}
	go func() {
		<-interrupts
		o.files.Abandon()
		clearLine()
		fmt.Fprintln(os.Stderr, "sluice: interrupted")
		os.Exit(exitFailure)
	}()
}
