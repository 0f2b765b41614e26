package replay

import (
	"bufio"
	"io"

	"sluice/internal/offline/output"
	"sluice/policy"
	"sluice/shaper"
)

const (
	rowsInMemory = 1 << 17
	rowBytes     = int64(len(row{}))
)

// rowWriter writes rows in input order, though fates are settled in any order.
// One slow packet can hold back millions of rows, so only the newest are in
// memory, and older ones wait in a scratch file:
//
//	written │ in the scratch file │ in recent
//	     written             firstRecent
type rowWriter struct {
	out    *bufio.Writer
	format rowFormat

	written, firstRecent int64 // packet indexes
	recent               []row // a ring, by index modulo its length, which is a power of two

	scratch  output.Scratch
	spilling *bufio.Writer // appends to scratch
	holes    int64         // rows in scratch that are not settled
}

func newRowWriter(out io.Writer, policies []*policy.Policy, inMemory int) *rowWriter {
	w := &rowWriter{out: bufio.NewWriterSize(out, 256<<10), format: newRowFormat(policies), recent: make([]row, inMemory)}
	_, _ = w.out.WriteString(rowHeader) // a bufio.Writer repeats its error at Flush
	return w
}

func (w *rowWriter) slot(index int64) *row { return &w.recent[index&int64(len(w.recent)-1)] }

func (w *rowWriter) record(under *policy.Policy, class int, p *shaper.Packet) error {
	index, settled := packetID(p.ID).index(), newRow(under, class, p)
	for index >= w.firstRecent+int64(len(w.recent)) {
		if err := w.spillOldest(); err != nil {
			return err
		}
	}
	if index >= w.firstRecent {
		*w.slot(index) = settled
	} else if err := w.fillHole(index, settled); err != nil {
		return err
	}
	for w.holes == 0 && w.slot(w.firstRecent)[rowSettled] != 0 {
		if err := w.write(w.slot(w.firstRecent)); err != nil {
			return err
		}
		*w.slot(w.firstRecent) = row{}
		w.firstRecent++
	}
	return nil
}

func (w *rowWriter) write(r *row) error {
	w.written++
	_, err := w.out.Write(w.format.appendRow(w.out.AvailableBuffer(), r))
	return err
}

func (w *rowWriter) spillOldest() (err error) {
	if w.spilling == nil {
		if w.scratch, err = output.NewScratch(); err != nil {
			return err
		}
		w.spilling = bufio.NewWriterSize(io.NewOffsetWriter(w.scratch, 0), 64<<10)
	}
	oldest := w.slot(w.firstRecent)
	if oldest[rowSettled] == 0 {
		w.holes++
	}
	_, err = w.spilling.Write(oldest[:])
	*oldest = row{}
	w.firstRecent++
	return err
}

// fillHole settles a row in the scratch file, and writes the whole file out once no hole is left.
func (w *rowWriter) fillHole(index int64, settled row) error {
	if err := w.spilling.Flush(); err != nil {
		return err
	}
	if _, err := w.scratch.WriteAt(settled[:], (index-w.written)*rowBytes); err != nil {
		return err
	}
	if w.holes--; w.holes > 0 {
		return nil
	}
	spilled := bufio.NewReaderSize(io.NewSectionReader(w.scratch, 0, (w.firstRecent-w.written)*rowBytes), 64<<10)
	for w.written < w.firstRecent {
		if _, err := io.ReadFull(spilled, settled[:]); err != nil {
			return err
		}
		if err := w.write(&settled); err != nil {
			return err
		}
	}
	w.spilling.Reset(io.NewOffsetWriter(w.scratch, 0))
	return nil
}

func (w *rowWriter) discard() {
	if w.spilling != nil {
		w.scratch.Discard()
	}
}
