package recorder

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"time"

	"sluice/internal/daemon/api"
)

const (
	streamBufferBytes = 1 << 20
	batchBytes        = 64 << 10
	batchesAhead      = 512

	// patience is how long a record waits for an earlier one of the other direction.
	// The daemon keeps none back for more than 20 ms.
	patience = 100 * time.Millisecond
)

// stream is one direction's records. A goroutine reads ahead, so that none is missed while they wait for the other direction.
type stream struct {
	inbound bool
	missed  uint64

	full, empty chan *batch // each has room for all; full is nil once it has been closed and drained
	err         error       // set before full is closed
	current     *batch
	taken       int // of its records
}

// batch is consecutive records, and the memory that they lie in.
type batch struct {
	records  []api.Record
	data     []byte
	received time.Time
}

func startStream(input io.Reader, inbound bool, done <-chan struct{}) *stream {
	s := &stream{inbound: inbound, full: make(chan *batch, batchesAhead), empty: make(chan *batch, batchesAhead), current: new(batch)}
	go s.read(bufio.NewReaderSize(input, streamBufferBytes), s.full, done)
	return s
}

func (s *stream) read(input *bufio.Reader, full chan<- *batch, done <-chan struct{}) {
	defer close(full)
	var record api.Record
	for batches := 1; s.err == nil; {
		b := &batch{}
		if len(s.empty) == 0 && batches < batchesAhead {
			batches++
		} else {
			select {
			case b = <-s.empty:
			case <-done:
				return
			}
		}
		b.records, b.data = b.records[:0], b.data[:0]
		for len(b.records) == 0 || len(b.data) < batchBytes && input.Buffered() > 0 {
			if s.err = record.Read(input); s.err != nil {
				break
			}
			b.add(record)
		}
		b.received = time.Now()
		full <- b
	}
}

func (b *batch) add(record api.Record) {
	start := len(b.data)
	b.data = append(append(b.data, record.Note...), record.Frame...)
	record.Note, record.Frame = b.data[start:][:len(record.Note)], b.data[start+len(record.Note):]
	b.records = append(b.records, record)
}

func (s *stream) hasRecord() bool { return s.taken < len(s.current.records) }

func (s *stream) peek() *api.Record { return &s.current.records[s.taken] }

// take returns a record that is valid until the stream is next awaited.
func (s *stream) take() *api.Record {
	record := s.peek()
	s.taken, s.missed = s.taken+1, record.Missed
	return record
}

// awaited returns the channel that the next record must come from, or nil if one is at hand or there are no more.
func (s *stream) awaited() chan *batch {
	if s.hasRecord() {
		return nil
	}
	return s.full
}

func (s *stream) receive(b *batch) {
	if b == nil {
		s.full = nil
		return
	}
	s.empty <- s.current
	s.current, s.taken = b, 0
}

func (s *stream) failure() error {
	if errors.Is(s.err, io.EOF) {
		return nil
	}
	return s.err
}

// awaitEarliest returns the stream whose record is next in time, or nil once both have ended. They may be one and the same.
func awaitEarliest(a, b *stream, beforeWaiting func() error) (*stream, error) {
	for {
		if b.hasRecord() && (!a.hasRecord() || b.peek().Time.Before(a.peek().Time)) {
			a, b = b, a
		}
		var timeout <-chan time.Time
		isReady := len(a.awaited())+len(b.awaited()) > 0
		switch {
		case a.hasRecord() && b.awaited() == nil:
			return a, nil
		case a.awaited() == nil && b.awaited() == nil:
			return nil, cmp.Or(a.failure(), b.failure())
		case isReady:
		case a.hasRecord() && time.Since(a.current.received) >= patience:
			return a, nil
		case a.hasRecord():
			timeout = time.After(patience - time.Since(a.current.received))
		}
		if !isReady {
			if err := beforeWaiting(); err != nil {
				return nil, err
			}
		}
		select {
		case next := <-a.awaited():
			a.receive(next)
		case next := <-b.awaited():
			b.receive(next)
		case <-timeout:
		}
	}
}
