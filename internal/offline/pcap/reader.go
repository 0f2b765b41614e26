package pcap

import (
	"errors"
	"fmt"
	"io"

	"sluice/internal/offline/compression"
)

const (
	bufferBytes     = 256 << 10
	peekBufferBytes = 4 << 10 // for a look at the head of a file
)

var errEmpty = errors.New("it is empty, not a pcap or pcapng capture")

// Stream is packets in the order of their file, or files.
type Stream interface {
	// Read fills p with the next packet, whose Data is valid until the next call. It returns io.EOF at a clean end.
	Read(p *Packet) error
}

// Reader reads a pcap or pcapng stream, compressed or not, in constant memory.
type Reader struct {
	source  source
	format  Format
	count   uint64
	records interface {
		read(*Packet) error
		firstLink() LinkType // of the first interface read so far, or Ethernet if there is none
	}
}

// NewReader reads the file header.
func NewReader(input io.Reader) (*Reader, error) { return newReader(input, bufferBytes) }

func newReader(input io.Reader, bufferBytes int) (*Reader, error) {
	r := new(Reader)
	if err := r.source.open(input, bufferBytes); err != nil {
		return nil, err
	}
	magic, err := r.source.Peek(4)
	switch {
	case len(magic) == 0 && errors.Is(err, io.EOF):
		return nil, errEmpty
	case err != nil && !errors.Is(err, io.EOF):
		return nil, r.source.explain(err)
	case string(magic) == sectionMagic:
		r.format, r.records = PcapNG, &ngReader{source: &r.source}
	case pcapByteOrder(magic) != nil:
		if r.records, err = newPcapReader(&r.source); err != nil {
			return nil, err
		}
	default:
		return nil, fmt.Errorf("it is not a pcap or pcapng capture (it begins %q)", magic)
	}
	return r, nil
}

// HasMagic reports whether a file begins as a capture does, or as anything compressed.
func HasMagic(file io.ReaderAt) bool {
	magic := make([]byte, compression.MagicBytes)
	_, _ = file.ReadAt(magic, 0) // what is missing matches nothing
	return string(magic) == sectionMagic || pcapByteOrder(magic) != nil || compression.Detect(magic) != nil
}

// Read is that of a [Stream]. A file that does not end cleanly gives a *DamageError.
func (r *Reader) Read(p *Packet) error {
	r.count++
	p.Number = r.count
	return r.records.read(p)
}
