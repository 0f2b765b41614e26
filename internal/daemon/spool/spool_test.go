package spool

import (
	"encoding/json"
	"io"
	"log/slog"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// output blocks until flowing is closed, and fails while err is set.
type output struct {
	flowing chan struct{}
	err     error
	lines   []line
	bytes   int
}

type line struct{ N, Lines int }

func (o *output) Write(text []byte) (int, error) {
	if <-o.flowing; o.err != nil {
		return 0, o.err
	}
	var l line
	err := json.Unmarshal(text, &l)
	o.lines, o.bytes = append(o.lines, l), o.bytes+len(text)
	return len(text), err
}

func newLog() (*output, *Writer, *slog.Logger) {
	o := &output{flowing: make(chan struct{})}
	w := New(o)
	return o, w, w.Log(func(to io.Writer) slog.Handler { return slog.NewJSONHandler(to, nil) })
}

func TestABlockedOutputCostsOnlyLinesAndTheyAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lines, length = 5000, 1000
		o, w, log := newLog()
		began := time.Now()
		for n := range lines {
			log.Info(strings.Repeat("x", length), "n", n)
		}
		if w.Flush(); time.Since(began) != 500*time.Millisecond {
			t.Errorf("logging and flushing took %v", time.Since(began))
		}
		close(o.flowing)
		w.Flush()
		kept := len(o.lines) - 1
		if o.bytes < maxBytes-2*length || o.bytes > maxBytes+2*length || o.lines[kept].Lines != lines-kept {
			t.Errorf("%d lines of %d bytes were kept, and %d said to be dropped", kept, o.bytes, o.lines[kept].Lines)
		}
		for n, l := range o.lines[:kept] {
			if l.N != n {
				t.Fatalf("line %d is %+v", n, l)
			}
		}
		log.Info("later", "n", lines)
		if w.Flush(); len(o.lines) != kept+2 || o.lines[kept+1].N != lines {
			t.Errorf("after the gap came %+v", o.lines[kept:])
		}
	})
}

func TestLinesThatAFullDiskRefusedAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o, w, log := newLog()
		close(o.flowing)
		o.err = syscall.ENOSPC
		for range 3 {
			log.Info("lost")
		}
		w.Flush()
		o.err = nil
		log.Info("kept", "n", 7)
		if w.Flush(); len(o.lines) != 2 || o.lines[0].Lines != 3 || o.lines[1].N != 7 {
			t.Errorf("got %+v", o.lines)
		}
	})
}
