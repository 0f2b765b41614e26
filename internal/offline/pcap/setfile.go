package pcap

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"io"
	"slices"
	"time"
)

// setFile is a file of a set, or a scratch file that stands for several.
type setFile struct {
	File
	format    Format
	link      LinkType
	recording Recording
	beginning beginning // zero for a scratch file
	rank      int       // breaks ties
	spills    int       // how often its packets may have been copied
	due       time.Time // when head takes its turn

	// While it is open.
	closer   io.Closer
	reader   *Reader      // of a file
	spilled  *spillReader // or else
	head     Packet
	ahead    Packet
	aheadErr error
	hasAhead bool
}

// beginning stands for a file's first packet.
type beginning struct {
	stamp   int64
	hash    uint64
	length  int
	inbound bool
}

var beginningSeed = maphash.MakeSeed()

// mirrors reports whether two files began alike, and are at the same packet still. One may end sooner, as while gzip is at work.
func (f *setFile) mirrors(other *setFile) bool {
	return f.spilled == nil && f.beginning == other.beginning && bytes.Equal(f.head.Data, other.head.Data)
}

func (f *setFile) open(bufferBytes int) error {
	input, err := f.Open()
	if err != nil {
		return err
	}
	f.closer = input
	if f.reader, err = newReader(input, bufferBytes); err != nil {
		f.close()
	}
	return err
}

// start opens a file and reads its first packet.
func (f *setFile) start(bufferBytes int) error {
	if err := f.open(bufferBytes); err != nil {
		return err
	}
	f.due = time.Time{}
	return f.advance()
}

// advance reads the next packet. One that is stamped far ahead of both its neighbours
// is due with the next of them, or else it would hold back the rest of its file.
func (f *setFile) advance() (err error) {
	switch {
	case f.spilled != nil:
		f.due, f.rank, err = f.spilled.read(&f.head)
		return err
	case f.hasAhead:
		f.head, err, f.hasAhead = f.ahead, f.aheadErr, false
	default:
		err = f.reader.Read(&f.head)
	}
	if err != nil {
		return err
	}
	leaps := f.head.Time.Sub(f.due) > leap
	if f.due = f.head.Time; leaps {
		f.head.Data = slices.Clone(f.head.Data)
		f.aheadErr, f.hasAhead = f.reader.Read(&f.ahead), true
		if f.aheadErr == nil && !f.ahead.Time.IsZero() && f.due.Sub(f.ahead.Time) > leap {
			f.due = f.ahead.Time
		}
	}
	return nil
}

func (f *setFile) before(other *setFile) bool {
	return cmp.Or(f.due.Compare(other.due), f.rank-other.rank) < 0
}

// close lets go of the file and its buffers.
func (f *setFile) close() {
	if f.closer != nil {
		_ = f.closer.Close() // it was only read
	}
	f.closer, f.reader, f.spilled, f.head, f.ahead, f.hasAhead = nil, nil, nil, Packet{}, Packet{}, false
}

// mergeHeap is open files, with the one that is due first at the front.
type mergeHeap []*setFile

func (h mergeHeap) Len() int           { return len(h) }
func (h mergeHeap) Less(i, j int) bool { return h[i].before(h[j]) }
func (h mergeHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *mergeHeap) Push(f any)        { *h = append(*h, f.(*setFile)) }

// appendTwins adds the front and the files that mirror it, from this place down.
func (h mergeHeap) appendTwins(twins []*setFile, place int) []*setFile {
	if place >= len(h) || !h[place].due.Equal(h[0].due) {
		return twins
	}
	if place == 0 || h[place].mirrors(h[0]) {
		twins = append(twins, h[place])
	}
	return h.appendTwins(h.appendTwins(twins, 2*place+1), 2*place+2)
}

func (h *mergeHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
