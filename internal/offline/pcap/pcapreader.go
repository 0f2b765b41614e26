package pcap

import (
	"encoding/binary"
	"fmt"

	"github.com/google/gopacket/pcapgo"
)

const (
	magicMicroseconds = 0xa1b2c3d4
	magicNanoseconds  = 0xa1b23c4d
	magicModified     = 0xa1b2cd34 // microseconds, and eight more bytes in each record's header

	fileHeaderBytes    = 24
	fileReservedAt     = 12
	fileLinkTypeAt     = 20
	recordHeaderBytes  = 16
	modifiedExtraBytes = 8

	// Above the link type, its field may give the length of each frame's checksum, in 16-bit words.
	fileHasFCS        = 1 << 26
	fileFCSWordsShift = 28
)

// pcapReader reads classic files through pcapgo. The two share one buffer, so
// each header is checked, and mended where pcapgo would refuse it, just before
// pcapgo consumes it.
type pcapReader struct {
	source     *source
	records    *pcapgo.Reader
	order      binary.ByteOrder
	link       LinkType
	fcsBytes   uint8
	extraBytes int
}

// pcapByteOrder returns nil if magic does not begin a classic file.
func pcapByteOrder(magic []byte) binary.ByteOrder {
	if len(magic) < 4 {
		return nil
	}
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		switch order.Uint32(magic) {
		case magicMicroseconds, magicNanoseconds, magicModified:
			return order
		}
	}
	return nil
}

func newPcapReader(s *source) (*pcapReader, error) {
	header, err := s.peekRecord(fileHeaderBytes)
	if err != nil {
		return nil, err
	}
	r := &pcapReader{source: s, order: pcapByteOrder(header)}
	r.link = LinkType(r.order.Uint32(header[fileLinkTypeAt:]))
	if field := r.order.Uint32(header[fileLinkTypeAt:]); field&fileHasFCS != 0 {
		r.fcsBytes = uint8(field>>fileFCSWordsShift) * 2
	}
	if r.order.Uint32(header) == magicModified {
		r.order.PutUint32(header, magicMicroseconds)
		r.extraBytes = modifiedExtraBytes
	}
	if r.records, err = pcapgo.NewReader(s.Reader); err != nil {
		return nil, fmt.Errorf("unsupported kind of pcap file: %w", err)
	}
	s.offset = fileHeaderBytes
	return r, nil
}

func (r *pcapReader) firstLink() LinkType { return r.link }

func (r *pcapReader) read(p *Packet) error {
	if err := r.mendHeader(); err != nil {
		return err
	}
	data, info, err := r.records.ZeroCopyReadPacketData()
	if err != nil {
		return r.source.explain(err)
	}
	p.Time, p.Data, p.WireLength, p.Link = info.Timestamp, data, info.Length, r.link
	p.FCSBytes = r.fcsBytes
	r.source.offset += int64(recordHeaderBytes + r.extraBytes + len(data))
	return nil
}

func (r *pcapReader) mendHeader() error {
	header, err := r.source.peekRecord(recordHeaderBytes + r.extraBytes)
	if err != nil {
		return err
	}
	captured, original := r.order.Uint32(header[8:]), r.order.Uint32(header[12:])
	if err := r.source.checkPacketLength(max(captured, original)); err != nil {
		return err
	}
	// Files often hold records longer than their header admits. pcapgo's buffer grows to this.
	r.records.SetSnaplen(2 * captured)
	if original < captured {
		r.order.PutUint32(header[12:], captured)
	}
	if r.extraBytes > 0 {
		copy(header[r.extraBytes:], header[:recordHeaderBytes])
		_, err = r.source.Discard(r.extraBytes)
	}
	return err
}
