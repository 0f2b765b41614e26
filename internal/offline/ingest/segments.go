package ingest

import (
	"sluice/internal/offline/ingest/internal/dissect"
	"sluice/internal/packet"
)

// Segmenter cuts a TCP super-packet into the segments that crossed the wire.
type Segmenter struct {
	frame      *Arrival
	header     packet.Header // the frame's, divided
	cut, count int
	segment    Arrival
	buffer     []byte
}

// Start reports whether a frame has several segments at this MTU. It must then stay as it is until the last is taken.
func (s *Segmenter) Start(frame *Arrival, mtu int) bool {
	if frame.Header.Length <= mtu {
		return false
	}
	s.frame, s.header, s.cut = frame, frame.Header, 0
	s.header.Divide(frame.Frame(), mtu)
	if s.count, _, _ = s.header.Segments(); s.count == 1 {
		s.count = 0
	}
	return s.More()
}

// More reports whether any segment is left.
func (s *Segmenter) More() bool { return s.cut < s.count }

// Next returns a segment, valid until the next call. It has no frame checksum: that counts as cut off by the snaplen.
func (s *Segmenter) Next() *Arrival {
	frame, segment := s.frame, &s.segment
	if room := frame.Offset + s.header.PieceBytes(1); room > len(s.buffer) {
		s.buffer = make([]byte, room)
	}
	*segment = *frame
	var payload []byte
	payload, segment.Header = s.header.Cut(s.buffer[frame.Offset:], frame.Frame(), s.cut, 1)
	segment.Data = s.buffer[:copy(s.buffer, frame.Data[:frame.Offset])+len(payload)]
	payloadBytes := segment.Header.LinkBytes() + segment.Header.Length
	segment.WireLength = frame.Offset + payloadBytes + frame.TrailerBytes(&frame.Packet)
	dissect.SetLength(frame.Link, segment.Data[:frame.Offset], payloadBytes)
	s.cut++
	return segment
}
