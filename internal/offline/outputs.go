package offline

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"syscall"

	"sluice/internal/offline/compression"
	"sluice/internal/offline/output"
)

// outputFiles are the files that a replay writes.
type outputFiles struct {
	shaped, rows, page outputFile

	force   bool
	files   output.Set
	packers []io.Closer
}

type outputFile struct {
	flag, path string
	kind       output.Kind
	writer     io.Writer // nil if it was not asked for
}

func (o *outputFiles) wanted() (wanted []*outputFile) {
	for _, out := range []*outputFile{&o.shaped, &o.rows, &o.page} {
		if out.path != "" {
			wanted = append(wanted, out)
		}
	}
	return wanted
}

// check refuses outputs that would destroy an input or each other, and reports whether one takes standard output.
func (o *outputFiles) check(inputs []string, json bool) (takesStdout bool, err error) {
	onStdout := ""
	if json {
		onStdout = "json"
	}
	if err := checkStdout(inputs); err != nil {
		return false, err
	}
	wanted := o.wanted()
	for i, out := range wanted {
		if err := out.kind.CheckFlag("--"+out.flag, out.path, o.force, inputs...); err != nil {
			return false, UsageError{err}
		}
		for _, other := range wanted[:i] {
			if other.path != output.Standard && output.Overwrites(out.path, other.path) {
				return false, UsageError{fmt.Errorf("--%s and --%s are the same file, %q; give each its own", other.flag, out.flag, out.path)}
			}
		}
		if output.IsStdout(out.path) {
			if onStdout != "" {
				return false, UsageError{fmt.Errorf("--%s and --%s would both write to standard output; send one to a file", onStdout, out.flag)}
			}
			onStdout, takesStdout = out.flag, true
		}
	}
	return takesStdout, nil
}

func (o *outputFiles) create(in *input) (err error) {
	o.files.Private = in.private // even the table and the page show who sent what, and when
	for _, out := range o.wanted() {
		if out.writer, err = o.files.Create(out.path); err != nil {
			return err
		}
		if output.IsStdout(out.path) {
			out.writer = pipeOutput{out.writer, &in.stopped}
		}
		if kind := compression.ForName(out.path); kind != nil {
			packer, err := kind.NewWriter(out.writer)
			if err != nil {
				return err
			}
			out.writer, o.packers = packer, append(o.packers, packer)
		}
	}
	return nil
}

// pipeOutput lets the replay finish when the Ctrl-C that stopped its input has also ended the next program.
type pipeOutput struct {
	io.Writer
	stopped *atomic.Bool
}

func (o pipeOutput) Write(data []byte) (int, error) {
	n, err := o.Writer.Write(data)
	if errors.Is(err, syscall.EPIPE) && o.stopped.Load() {
		return len(data), nil
	}
	return n, err
}

func (o *outputFiles) commit() error {
	for _, packer := range o.packers {
		if err := packer.Close(); err != nil {
			return err
		}
	}
	return o.files.Commit()
}

// checkStdout refuses to append results to an input.
func checkStdout(inputs []string) error {
	for _, input := range inputs {
		if output.Overwrites(output.Standard, input) {
			return UsageError{fmt.Errorf("standard output is the input %q; redirect it elsewhere", input)}
		}
	}
	return nil
}
