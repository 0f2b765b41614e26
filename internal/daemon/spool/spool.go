// Package spool keeps an output that is not being read from holding up the daemon.
package spool

import (
	"io"
	"slices"
	"sync"
	"time"
)

// maxBytes is the most that waits for one output: about ten thousand lines of a log.
const maxBytes = 1 << 20

// Writer passes each write on whole and in order, and never waits for that. Once it is full it drops
// writes until it has emptied, so that the output has one gap. It is safe for concurrent use.
type Writer struct {
	to        io.Writer
	reportGap func(writes int) error // writes straight to the output; may be nil

	mu      sync.Mutex
	waiting [][]byte
	bytes   int
	refused int           // for want of room, since it was last empty
	drained chan struct{} // nil while no goroutine is draining

	unreported int // writes that were refused or failed; only for the goroutine
}

// New returns a Writer for an output.
func New(to io.Writer) *Writer { return &Writer{to: to} }

// Write never fails. An empty Writer takes a text of any length.
func (w *Writer) Write(text []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.refused > 0 || w.bytes > 0 && w.bytes+len(text) > maxBytes {
		w.refused++
		return len(text), nil
	}
	w.waiting, w.bytes = append(w.waiting, slices.Clone(text)), w.bytes+len(text)
	if w.drained == nil {
		w.drained = make(chan struct{})
		go w.drain()
	}
	return len(text), nil
}

func (w *Writer) drain() {
	for {
		text, refused, ok := w.next()
		if !ok {
			return
		}
		if w.unreported += refused; w.unreported > 0 && w.reportGap != nil && w.reportGap(w.unreported) == nil {
			w.unreported = 0
		}
		if len(text) == 0 {
			continue
		}
		if _, err := w.to.Write(text); err != nil {
			w.unreported++
		}
	}
}

// next returns the oldest text, or after the last how many were refused. When there is neither, draining is over.
func (w *Writer) next() (text []byte, refused int, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case len(w.waiting) > 0:
		text, w.waiting[0], w.waiting = w.waiting[0], nil, w.waiting[1:]
		w.bytes -= len(text)
	case w.refused > 0:
		refused, w.refused = w.refused, 0
	default:
		close(w.drained)
		w.waiting, w.drained = nil, nil
		return nil, 0, false
	}
	return text, refused, true
}

// Flush waits until all has been passed on, but for no more than half a second.
func (w *Writer) Flush() {
	const patience = 500 * time.Millisecond
	w.mu.Lock()
	drained := w.drained
	w.mu.Unlock()
	if drained == nil {
		return
	}
	select {
	case <-drained:
	case <-time.After(patience):
	}
}
