package pcap

import (
	"cmp"
	"container/heap"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"slices"
	"strings"
)

// ErrStopped is how an input says that the user has ended it, perhaps within a record. That is no damage.
var ErrStopped = errors.New("interrupted before the capture began")

// File is one of a [Set].
type File struct {
	Name string
	Open func() (io.ReadCloser, error)
	Pipe bool // it can be opened only once
}

// Set reads several files as one capture, in time order. It opens each when its first packet
// is due and closes it at its end. Damage ends only the file that has it.
type Set struct {
	waiting  []*setFile // in order of their first packets
	open     mergeHeap
	mostOpen int
	several  bool
	count    uint64
	twins    []*setFile // reused
	repeated int64      // packets that were left out, since another file had them

	format    Format
	firstLink LinkType
	recording Recording
	damage    []error
	empty     []string
	stopped   bool
}

// OpenSet looks at the head of each file. If there are several, errors name the file.
func OpenSet(files []File) (*Set, error) { return openSet(files, mostOpenFiles) }

func openSet(files []File, mostOpen int) (*Set, error) {
	s := &Set{several: len(files) > 1, mostOpen: mostOpen, firstLink: LinkEthernet}
	if !s.several {
		only := &setFile{File: files[0]}
		if err := only.open(bufferBytes); err != nil {
			return nil, err
		}
		s.waiting, s.format = []*setFile{only}, only.reader.format
		return s, nil
	}
	for _, file := range files {
		if err := s.add(&setFile{File: file}); err != nil {
			s.close()
			return nil, err
		}
	}
	// Of names such as tcpdump -C gives, the shorter is the earlier.
	slices.SortFunc(s.waiting, func(a, b *setFile) int {
		return cmp.Or(a.due.Compare(b.due), len(a.Name)-len(b.Name), strings.Compare(a.Name, b.Name))
	})
	for rank, f := range s.waiting {
		if f.rank = rank; rank == 0 {
			s.firstLink, s.recording = f.link, f.recording
		}
		if s.recording = s.recording.Join(f.recording); f.format == PcapNG || f.link != s.firstLink {
			s.format = PcapNG
		}
	}
	return s, nil
}

// add finds when a file begins, and leaves it closed if it can be opened again.
func (s *Set) add(f *setFile) error {
	bufferBytes := peekBufferBytes
	if f.Pipe {
		bufferBytes = mergeBufferBytes
	}
	if err := f.start(bufferBytes); err != nil {
		return s.end(f, err)
	}
	f.format, f.link, f.recording = f.reader.format, f.head.Link, f.reader.Recording()
	f.beginning = beginning{f.head.Time.UnixNano(), maphash.Bytes(beginningSeed, f.head.Data), f.head.WireLength, f.head.Inbound}
	if s.waiting = append(s.waiting, f); !f.Pipe {
		f.close()
	}
	return nil
}

// Read is that of a [Stream].
func (s *Set) Read(p *Packet) (err error) {
	if s.several {
		err = s.readEarliest(p)
	} else if err = s.waiting[0].reader.Read(p); err != nil {
		s.firstLink, s.recording = s.waiting[0].reader.records.firstLink(), s.waiting[0].reader.Recording()
		err = cmp.Or(s.end(s.waiting[0], err), io.EOF)
	}
	if err != nil {
		s.close()
	}
	return err
}

func (s *Set) readEarliest(p *Packet) error {
	if s.count > 0 { // the last packet's data is no longer needed
		if err := s.advance(&s.open); err != nil {
			return err
		}
	}
	for len(s.waiting) > 0 && (len(s.open) == 0 || s.waiting[0].before(s.open[0]) || s.waiting[0].beginning == s.open[0].beginning) {
		if err := s.openNext(); err != nil {
			return err
		}
	}
	if len(s.open) == 0 {
		return io.EOF
	}
	s.count++
	*p = s.open[0].head
	p.Number = s.count
	return nil
}

func (s *Set) openNext() error {
	if len(s.open) >= s.mostOpen {
		if err := s.spill(); err != nil {
			return err
		}
	}
	f := s.waiting[0]
	if s.waiting = s.waiting[1:]; !f.Pipe {
		if err := f.start(mergeBufferBytes); err != nil {
			return s.end(f, err)
		}
	}
	heap.Push(&s.open, f)
	return nil
}

// advance moves the earliest of a heap's files on by a packet, and with it any copy of its file, as x.pcap.gz is of x.pcap.
func (s *Set) advance(h *mergeHeap) error {
	s.twins = h.appendTwins(s.twins[:0], 0)
	s.repeated += int64(len(s.twins) - 1)
	for _, f := range s.twins {
		place := slices.Index(*h, f)
		if err := f.advance(); err == nil {
			heap.Fix(h, place)
		} else if err := s.end(heap.Remove(h, place).(*setFile), err); err != nil {
			return err
		}
	}
	return nil
}

// end closes a file, and returns why it ended if the others cannot go on.
func (s *Set) end(f *setFile, why error) error {
	f.close()
	if s.several {
		why = fmt.Errorf("%s: %w", f.Name, why)
	}
	switch {
	case errors.Is(why, io.EOF):
	case errors.Is(why, ErrStopped):
		s.stopped = true
	case errors.Is(why, errEmpty): // as a file is that tcpdump has only just begun
		s.empty = append(s.empty, f.Name)
	case errors.As(why, new(*DamageError)):
		s.damage = append(s.damage, why)
	default:
		return why
	}
	return nil
}

func (s *Set) close() {
	for _, f := range slices.Concat(s.waiting, s.open) {
		f.close()
	}
}

// Format returns that of the files, or pcapng if they differ in format or link type.
func (s *Set) Format() Format { return s.format }

// FirstLink returns the link type of the first interface, once all has been read.
func (s *Set) FirstLink() LinkType { return s.firstLink }

// Recording returns what the files say of themselves, once all has been read.
func (s *Set) Recording() Recording { return s.recording }

// Damage returns why files ended early, or nil if none did.
func (s *Set) Damage() error { return errors.Join(s.damage...) }

// Warnings describes the files that were not read to a proper end.
func (s *Set) Warnings() (warnings []string) {
	const mostNamed = 5
	slices.Sort(s.empty)
	if len(s.empty) == 1 {
		warnings = append(warnings, s.empty[0]+" is empty")
	} else if len(s.empty) > 1 {
		warnings = append(warnings, fmt.Sprintf("%s and %d more are empty", s.empty[0], len(s.empty)-1))
	}
	if s.repeated > 0 {
		warnings = append(warnings, fmt.Sprintf("a packet that is in several files counts once, which leaves out %d", s.repeated))
	}
	covered := "; these results cover the packets before it"
	if s.several {
		covered += ", and the other files"
	}
	for _, damage := range s.damage[:min(len(s.damage), mostNamed)] {
		warnings = append(warnings, damage.Error()+covered)
	}
	if len(s.damage) > mostNamed {
		warnings = append(warnings, fmt.Sprintf("in all, %d files are damaged", len(s.damage)))
	}
	if s.stopped {
		warnings = append(warnings, "interrupted; these results cover the packets so far")
	}
	return warnings
}
