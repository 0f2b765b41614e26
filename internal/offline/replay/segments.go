package replay

import (
	"sluice/internal/offline/dissect"
	"sluice/internal/packet"
)

// segmenter cuts a TCP super-packet into the segments that crossed the wire.
type segmenter struct {
	frame      *Arrival
	whole      packet.Header // the frame's, divided
	cut, count int
	segment    Arrival
	buffer     []byte
}

// start reports whether a frame has several segments at this MTU. It must then stay as it is until the last is taken.
func (s *segmenter) start(frame *Arrival, mtu int) bool {
	if frame.Header.Length <= mtu {
		return false
	}
	s.frame, s.whole, s.cut = frame, frame.Header, 0
	s.whole.Divide(frame.payload(), mtu)
	if s.count, _, _ = s.whole.Segments(); s.count == 1 {
		s.count = 0
	}
	return s.more()
}

func (s *segmenter) more() bool { return s.cut < s.count }

// next returns a segment, valid until the next call. It has no frame checksum: that counts as cut off by the snaplen.
func (s *segmenter) next() *Arrival {
	frame, segment := s.frame, &s.segment
	if room := frame.Offset + s.whole.PieceBytes(1); room > len(s.buffer) {
		s.buffer = make([]byte, room)
	}
	*segment = *frame
	var payload []byte
	payload, segment.Header = s.whole.Cut(s.buffer[frame.Offset:], frame.payload(), s.cut, 1)
	segment.Data = s.buffer[:copy(s.buffer, frame.Data[:frame.Offset])+len(payload)]
	payloadBytes := segment.Header.LinkBytes() + segment.Header.Length
	segment.WireLength = frame.Offset + payloadBytes + frame.TrailerBytes(&frame.Packet)
	dissect.SetLength(frame.Link, segment.Data[:frame.Offset], payloadBytes)
	s.cut++
	return segment
}
