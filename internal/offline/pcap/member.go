package pcap

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"io"
	"slices"
	"time"
)

// member is a file of a set, or a scratch file that stands for several.
type member struct {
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
func (m *member) mirrors(other *member) bool {
	return m.spilled == nil && m.beginning == other.beginning && bytes.Equal(m.head.Data, other.head.Data)
}

func (m *member) open(bufferBytes int) error {
	input, err := m.Open()
	if err != nil {
		return err
	}
	m.closer = input
	if m.reader, err = newReader(input, bufferBytes); err != nil {
		m.close()
	}
	return err
}

// start opens a file and reads its first packet.
func (m *member) start(bufferBytes int) error {
	if err := m.open(bufferBytes); err != nil {
		return err
	}
	m.due = time.Time{}
	return m.advance()
}

// advance reads the next packet. One that is stamped far ahead of both its neighbours
// is due with the next of them, or else it would hold back the rest of its file.
func (m *member) advance() (err error) {
	switch {
	case m.spilled != nil:
		m.due, m.rank, err = m.spilled.read(&m.head)
		return err
	case m.hasAhead:
		m.head, err, m.hasAhead = m.ahead, m.aheadErr, false
	default:
		err = m.reader.Read(&m.head)
	}
	if err != nil {
		return err
	}
	leaps := m.head.Time.Sub(m.due) > leap
	if m.due = m.head.Time; leaps {
		m.head.Data = slices.Clone(m.head.Data)
		m.aheadErr, m.hasAhead = m.reader.Read(&m.ahead), true
		if m.aheadErr == nil && !m.ahead.Time.IsZero() && m.due.Sub(m.ahead.Time) > leap {
			m.due = m.ahead.Time
		}
	}
	return nil
}

func (m *member) before(other *member) bool {
	return cmp.Or(m.due.Compare(other.due), m.rank-other.rank) < 0
}

// close lets go of the file and its buffers.
func (m *member) close() {
	if m.closer != nil {
		_ = m.closer.Close() // it was only read
	}
	m.closer, m.reader, m.spilled, m.head, m.ahead, m.hasAhead = nil, nil, nil, Packet{}, Packet{}, false
}

// mergeHeap is open members, with the one that is due first at the front.
type mergeHeap []*member

func (h mergeHeap) Len() int           { return len(h) }
func (h mergeHeap) Less(i, j int) bool { return h[i].before(h[j]) }
func (h mergeHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *mergeHeap) Push(m any)        { *h = append(*h, m.(*member)) }

// appendTwins adds the front and the members that mirror it, from this place down.
func (h mergeHeap) appendTwins(twins []*member, place int) []*member {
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
