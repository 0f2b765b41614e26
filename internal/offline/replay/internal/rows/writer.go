// Package rows writes the fate of each packet as CSV.
package rows

import (
	"bufio"
	"io"

	"sluice/internal/offline/output"
	"sluice/policy"
	"sluice/shaper"
)

const (
	rowsPerPage   = 4096
	pagesInMemory = 32
)

// Writer writes rows in input order, though fates are settled in any order.
// One slow packet can hold back millions of rows, so they are kept in pages, of which
// only the newest are in memory. The others wait in a scratch file, whose room is used again:
//
//	written │ pages in the scratch file │ pages in memory
type Writer struct {
	out    *bufio.Writer
	format rowFormat

	pageRows         int64
	arrived, written int64 // rows
	lastFrame        uint64
	pages            []*rowPage // from the one that holds row number written
	spilled          int        // how many of them are in the scratch file
	spare            [][]byte

	scratch   output.Scratch
	places    int64   // for a page, in the scratch file
	free      []int64 // places
	lateFates int     // in all pages
}

type rowPage struct {
	rows      []byte // nil while it is in the scratch file
	place     int64
	unsettled int
	late      []lateFate // not yet in the scratch file, since that would take a system call for each
}

type lateFate struct {
	row  int64 // in its page
	fate row
}

// NewWriter writes the header. Call Discard when done.
func NewWriter(out io.Writer, policies []*policy.Policy) *Writer {
	return newWriter(out, policies, rowsPerPage)
}

func newWriter(out io.Writer, policies []*policy.Policy, pageRows int64) *Writer {
	w := &Writer{out: bufio.NewWriterSize(out, 256<<10), format: newRowFormat(policies), pageRows: pageRows}
	_, _ = w.out.WriteString(Header) // a bufio.Writer repeats its error at Flush
	return w
}

func (page *rowPage) row(i int64) *row { return (*row)(page.rows[i*rowBytes:]) }

// Arrive adds a row for the next packet, which comes from this frame of the capture.
func (w *Writer) Arrive(frame uint64) error {
	if w.arrived%w.pageRows == 0 {
		if len(w.pages)-w.spilled == pagesInMemory {
			if err := w.spillOldest(); err != nil {
				return err
			}
		}
		w.pages = append(w.pages, &rowPage{rows: w.newRows()})
	}
	page := w.pages[len(w.pages)-1]
	*page.row(w.arrived % w.pageRows) = waitingRow(frame - w.lastFrame)
	w.arrived, w.lastFrame = w.arrived+1, frame
	page.unsettled++
	return nil
}

// Settle fills in the row of the packet that arrived at an index, counted from 0.
func (w *Writer) Settle(index int64, under *policy.Policy, class int, p *shaper.Packet) error {
	fate := newRow(under, class, p)
	page := w.pages[index/w.pageRows-w.written/w.pageRows]
	if page.unsettled--; page.rows != nil {
		page.row(index % w.pageRows).settle(&fate)
	} else {
		page.late = append(page.late, lateFate{index % w.pageRows, fate})
		if w.lateFates++; int64(w.lateFates) > w.pageRows*pagesInMemory {
			if err := w.storeLateFates(); err != nil {
				return err
			}
		}
	}
	return w.writeSettled()
}

// writeSettled writes the rows before the first that is not settled. A page in the scratch file goes all at once.
func (w *Writer) writeSettled() error {
	for w.written < w.arrived {
		page := w.pages[0]
		if page.rows == nil {
			if page.unsettled > 0 {
				return nil
			}
			if err := w.load(page); err != nil {
				return err
			}
			w.free, w.spilled = append(w.free, page.place), w.spilled-1
		}
		next := page.row(w.written % w.pageRows)
		if !next.isSettled() {
			return nil
		}
		if _, err := w.out.Write(w.format.appendRow(w.out.AvailableBuffer(), next)); err != nil {
			return err
		}
		if w.written++; w.written%w.pageRows == 0 {
			w.pages, w.spare = w.pages[1:], append(w.spare, page.rows)
		}
	}
	return nil
}

func (w *Writer) newRows() (rows []byte) {
	if len(w.spare) == 0 {
		return make([]byte, w.pageRows*rowBytes)
	}
	rows, w.spare = w.spare[len(w.spare)-1], w.spare[:len(w.spare)-1]
	return rows
}

func (w *Writer) spillOldest() (err error) {
	if w.places == 0 {
		if w.scratch, err = output.NewScratch(); err != nil {
			return err
		}
	}
	if len(w.free) == 0 {
		w.free, w.places = append(w.free, w.places), w.places+1
	}
	page := w.pages[w.spilled]
	page.place, w.free, w.spilled = w.free[len(w.free)-1], w.free[:len(w.free)-1], w.spilled+1
	return w.store(page)
}

func (w *Writer) storeLateFates() error {
	for _, page := range w.pages[:w.spilled] {
		if page.late == nil {
			continue
		}
		if err := w.load(page); err != nil {
			return err
		}
		if err := w.store(page); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) store(page *rowPage) error {
	_, err := w.scratch.WriteAt(page.rows, page.place*w.pageRows*rowBytes)
	page.rows, w.spare = nil, append(w.spare, page.rows)
	return err
}

func (w *Writer) load(page *rowPage) error {
	page.rows = w.newRows()
	_, err := w.scratch.ReadAt(page.rows, page.place*w.pageRows*rowBytes)
	for i := range page.late {
		page.row(page.late[i].row).settle(&page.late[i].fate)
	}
	page.late, w.lateFates = nil, w.lateFates-len(page.late)
	return err
}

// Flush hands on the rows that are written.
func (w *Writer) Flush() error { return w.out.Flush() }

// Discard removes the scratch file.
func (w *Writer) Discard() {
	if w.places > 0 {
		w.scratch.Discard()
	}
}
