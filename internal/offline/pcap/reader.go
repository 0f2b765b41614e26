package pcap

import (
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
)

const bufferBytes = 256 << 10

// Reader reads a pcap or pcapng stream, gzipped or not, in constant memory.
type Reader struct {
	source  source
	format  Format
	records interface {
		read(*Packet) error
		firstLink() LinkType
	}
}

// NewReader reads the file header.
func NewReader(input io.Reader) (*Reader, error) {
	r := &Reader{source: source{Reader: bufio.NewReaderSize(input, bufferBytes)}}
	if magic, _ := r.source.Peek(2); string(magic) == "\x1f\x8b" {
		unpacked, err := gzip.NewReader(r.source.Reader)
		if err != nil {
			return nil, r.source.explain(err)
		}
		r.source = source{Reader: bufio.NewReaderSize(unpacked, bufferBytes), compressed: true}
	}

	magic, err := r.source.Peek(4)
	switch {
	case len(magic) == 0 && errors.Is(err, io.EOF):
		return nil, errors.New("it is empty, not a pcap or pcapng capture")
	case err != nil && !errors.Is(err, io.EOF):
		return nil, r.source.explain(err)
	case string(magic) == sectionMagic:
		r.format, r.records = PcapNG, &ngReader{source: &r.source}
	case pcapByteOrder(magic) != nil:
		if r.records, err = newPcapReader(&r.source); err != nil {
			return nil, err
		}
	default:
		return nil, notACapture(magic)
	}
	return r, nil
}

func notACapture(magic []byte) error {
	for prefix, tool := range map[string]string{"\x28\xb5\x2f\xfd": "zstd", "\xfd7zX": "xz", "BZh": "bzip2", "\x04\x22\x4d\x18": "lz4"} {
		if bytes.HasPrefix(magic, []byte(prefix)) {
			return fmt.Errorf("it is compressed with %s, not a pcap or pcapng capture; pipe it in through `%[1]s -dc`", tool)
		}
	}
	return fmt.Errorf("it is not a pcap or pcapng capture (it begins %q)", magic)
}

// Format returns the format of the stream.
func (r *Reader) Format() Format { return r.format }

// FirstLink returns the link type of the first interface read so far, or Ethernet if there is none.
func (r *Reader) FirstLink() LinkType { return r.records.firstLink() }

// Read fills p with the next packet, whose Data is valid until the next call.
// It returns io.EOF at a clean end and a *DamageError at any other.
func (r *Reader) Read(p *Packet) error {
	if err := r.records.read(p); err != nil {
		return err
	}
	return checkLink(p.Link)
}

func checkLink(link LinkType) error {
	if _, supported := link.Framing(); !supported {
		return fmt.Errorf("unsupported link type %v; Sluice reads Ethernet, Linux cooked, loopback and raw IP captures", link)
	}
	return nil
}

// source is the unpacked stream.
type source struct {
	*bufio.Reader
	offset     int64 // of the record being read
	compressed bool
	spare      []byte // holds what is too long for the buffer
}

// peekRecord returns the first n bytes of the next record, or io.EOF if there is no more.
func (s *source) peekRecord(n int) ([]byte, error) {
	start, err := s.Peek(n)
	if err == nil || len(start) == 0 && errors.Is(err, io.EOF) {
		return start, err
	}
	return nil, s.explain(err)
}

// take consumes n bytes, which stay valid until the next read.
func (s *source) take(n int) ([]byte, error) {
	if n > s.Size() {
		if n > len(s.spare) {
			s.spare = make([]byte, n)
		}
		_, err := io.ReadFull(s, s.spare[:n])
		return s.spare[:n], s.explain(err)
	}
	taken, err := s.Peek(n)
	if err == nil {
		_, err = s.Discard(n)
	}
	return taken, s.explain(err)
}

// explain tells damage to the file from a failure to read it. Inside a record, any end is damage.
func (s *source) explain(err error) error {
	if err == nil {
		return nil
	}
	var corrupt flate.CorruptInputError
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return &DamageError{s.offset, s.compressed, "the capture is cut off in the record"}
	case errors.Is(err, gzip.ErrChecksum), errors.Is(err, gzip.ErrHeader), errors.As(err, &corrupt):
		return s.damaged("%v", err)
	}
	return err
}

func (s *source) damaged(format string, args ...any) error {
	return &DamageError{s.offset, s.compressed, "the capture is damaged (" + fmt.Sprintf(format, args...) + ")"}
}

func (s *source) checkPacketLength(length uint32) error {
	if length > MaxPacketBytes {
		return s.damaged("a packet of %d bytes, where the limit is %d", length, MaxPacketBytes)
	}
	return nil
}
