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

// ledger writes rows in input order, though fates are settled in any order.
// One slow packet can hold back millions of rows, so only the newest are in
// memory, and older ones wait in a scratch file:
//
//	written │ in the scratch file │ in recent
//	     written             firstRecent
type ledger struct {
	out    *bufio.Writer
	format rowFormat

	written, firstRecent int64 // packet indexes
	recent               []row // a ring, by index modulo its length, which is a power of two

	scratch  output.Scratch
	spilling *bufio.Writer // appends to scratch
	holes    int64         // rows in scratch that are not settled
}

func newLedger(w io.Writer, policies []*policy.Policy, inMemory int) *ledger {
	l := &ledger{out: bufio.NewWriterSize(w, 256<<10), format: newRowFormat(policies), recent: make([]row, inMemory)}
	_, _ = l.out.WriteString(rowHeader) // a bufio.Writer repeats its error at Flush
	return l
}

func (l *ledger) slot(index int64) *row { return &l.recent[index&int64(len(l.recent)-1)] }

func (l *ledger) record(under *policy.Policy, p *shaper.Packet) error {
	index, settled := ticket(p.ID).index(), newRow(under, p)
	for index >= l.firstRecent+int64(len(l.recent)) {
		if err := l.spillOldest(); err != nil {
			return err
		}
	}
	if index >= l.firstRecent {
		*l.slot(index) = settled
	} else if err := l.fillHole(index, settled); err != nil {
		return err
	}
	for l.holes == 0 && l.slot(l.firstRecent)[rowSettled] != 0 {
		if err := l.write(l.slot(l.firstRecent)); err != nil {
			return err
		}
		*l.slot(l.firstRecent) = row{}
		l.firstRecent++
	}
	return nil
}

func (l *ledger) write(r *row) error {
	l.written++
	_, err := l.out.Write(l.format.appendRow(l.out.AvailableBuffer(), r))
	return err
}

func (l *ledger) spillOldest() (err error) {
	if l.spilling == nil {
		if l.scratch, err = output.NewScratch(); err != nil {
			return err
		}
		l.spilling = bufio.NewWriterSize(io.NewOffsetWriter(l.scratch, 0), 64<<10)
	}
	oldest := l.slot(l.firstRecent)
	if oldest[rowSettled] == 0 {
		l.holes++
	}
	_, err = l.spilling.Write(oldest[:])
	*oldest = row{}
	l.firstRecent++
	return err
}

// fillHole settles a row in the scratch file, and writes the whole file out once no hole is left.
func (l *ledger) fillHole(index int64, settled row) error {
	if err := l.spilling.Flush(); err != nil {
		return err
	}
	if _, err := l.scratch.WriteAt(settled[:], (index-l.written)*rowBytes); err != nil {
		return err
	}
	if l.holes--; l.holes > 0 {
		return nil
	}
	spilled := bufio.NewReaderSize(io.NewSectionReader(l.scratch, 0, (l.firstRecent-l.written)*rowBytes), 64<<10)
	for l.written < l.firstRecent {
		if _, err := io.ReadFull(spilled, settled[:]); err != nil {
			return err
		}
		if err := l.write(&settled); err != nil {
			return err
		}
	}
	l.spilling.Reset(io.NewOffsetWriter(l.scratch, 0))
	return nil
}

func (l *ledger) discard() {
	if l.spilling != nil {
		l.scratch.Discard()
	}
}
