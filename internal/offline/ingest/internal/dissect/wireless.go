package dissect

import "sluice/internal/offline/pcap"

const (
	crc32Bytes          = 4
	subframeHeaderBytes = 14
)

func afterRadiotap(frame []byte) Payload {
	const (
		fixedBytes                     = 8
		hasTimer, hasFlags, anotherMap = 1, 2, 1 << 31
		endsInFCS, padsHeader          = 0x10, 0x20
	)
	if len(frame) < fixedBytes || int(le.Uint16(frame[2:])) > len(frame) || le.Uint16(frame[2:]) < fixedBytes {
		return Payload{Content: NoIP}
	}
	header, present, field := frame[:le.Uint16(frame[2:])], le.Uint32(frame[4:]), fixedBytes
	for field+4 <= len(header) && le.Uint32(header[field-4:])&anotherMap != 0 {
		field += 4
	}
	if present&hasTimer != 0 {
		field = roundUp(field, 8) + 8
	}
	var flags byte
	if present&hasFlags != 0 && field < len(header) {
		flags = header[field]
	}
	found := afterWLAN(frame[len(header):], flags&padsHeader != 0).after(len(header))
	found.hasCRC32 = flags&endsInFCS != 0
	return found
}

// afterPrism also passes an AVS header, which drivers write under either link type.
func afterPrism(frame []byte) Payload {
	const prismBytes = 144
	length := prismBytes
	if len(frame) >= 8 && hasPrefix(frame, "\x80\x21\x10") {
		length = int(min(be.Uint32(frame[4:]), maxLinkBytes))
	}
	return afterWLAN(from(frame, length), false).after(length)
}

func afterPPI(frame []byte) Payload {
	const fixedBytes, aligned, commonWLAN, flagsAt, endsInFCS = 8, 1, 2, 4 + 8, 1
	if len(frame) < fixedBytes || int(le.Uint16(frame[2:])) > len(frame) {
		return Payload{Content: NoIP}
	}
	header := frame[:le.Uint16(frame[2:])]
	found := afterLink(pcap.LinkType(le.Uint32(frame[4:])), frame[len(header):]).after(len(header))
	for field := fixedBytes; field+flagsAt < len(header); {
		if le.Uint16(header[field:]) == commonWLAN {
			found.hasCRC32 = header[field+flagsAt]&endsInFCS != 0
		}
		if field += 4 + int(le.Uint16(header[field+2:])); frame[1]&aligned != 0 {
			field = roundUp(field, 4)
		}
	}
	return found
}

// afterWLAN passes the header of an 802.11 data frame, which some drivers pad to a multiple of four bytes.
func afterWLAN(frame []byte, padded bool) Payload {
	const (
		versionAndType, data, noData, hasQoS = 0x0f, 0x08, 0x40, 0x80 // in the first byte
		fourAddresses, protected, hasHT      = 0x03, 0x40, 0x80       // in the second
		isAMSDU                              = 0x80                   // in the first of the QoS field
	)
	length := 24
	if len(frame) < length || frame[0]&(versionAndType|noData) != data {
		return Payload{Content: NoIP}
	}
	if frame[1]&protected != 0 {
		return Payload{Content: Encrypted}
	}
	if frame[1]&fourAddresses == fourAddresses {
		length += 6
	}
	aggregate := false
	if frame[0]&hasQoS != 0 {
		aggregate = length < len(frame) && frame[length]&isAMSDU != 0
		if length += 2; frame[1]&hasHT != 0 {
			length += 4
		}
	}
	if padded {
		length = roundUp(length, 4)
	}
	if !aggregate {
		return afterMeshAndSNAP(frame, length)
	}
	found := afterMeshAndSNAP(frame, length+subframeHeaderBytes)
	found.subframes = length
	return found
}

// afterMeshAndSNAP passes the header that 802.11s may put first, with up to two more addresses.
func afterMeshAndSNAP(frame []byte, offset int) Payload {
	if offset < len(frame) && frame[offset] <= 2 {
		offset += 6 + 6*int(frame[offset])
	}
	return afterSNAP(frame, offset)
}

// Subframes cuts an 802.11 frame that holds several packets (an A-MSDU) into frames of one each.
// The zero value has none.
type Subframes struct {
	aggregate    pcap.Packet
	header, next int // offsets
	end          int // of the last subframe on the wire
	fcsBytes     int
	buffer       []byte
}

// Start reports whether a frame holds several packets. Its Data must then stay valid until Next has given them all.
func (s *Subframes) Start(p *pcap.Packet, payload Payload) bool {
	if payload.subframes == 0 {
		return false
	}
	s.aggregate, s.header, s.next, s.fcsBytes = *p, payload.subframes, payload.subframes, payload.TrailerBytes(p)
	s.end = p.WireLength - s.fcsBytes
	if second := s.next + roundUp(s.length(), 4); second+subframeHeaderBytes > min(len(p.Data), s.end) {
		s.end = 0
	}
	return s.More()
}

func (s *Subframes) length() int {
	return subframeHeaderBytes + int(be.Uint16(s.aggregate.Data[s.next+subframeHeaderBytes-2:]))
}

// More reports whether the header of another subframe was captured.
func (s *Subframes) More() bool {
	return s.next+subframeHeaderBytes <= min(s.end, len(s.aggregate.Data))
}

// Next makes p the next frame, which is valid until the next call. Its checksum counts as cut off.
func (s *Subframes) Next(p *pcap.Packet) {
	length := min(s.length(), s.end-s.next)
	subframe := s.aggregate.Data[s.next:min(s.next+length, len(s.aggregate.Data))]
	s.buffer = append(append(s.buffer[:0], s.aggregate.Data[:s.header]...), subframe...)
	*p = s.aggregate
	p.Data, p.WireLength = s.buffer, s.header+length+s.fcsBytes
	s.next += roundUp(length, 4)
}
