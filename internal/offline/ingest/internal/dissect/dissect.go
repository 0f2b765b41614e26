// Package dissect finds, in a captured frame, the part that the engine can parse. It knows the
// link types that only captures have and the tunnels of mirrors, so that live parsing need not.
// Nothing here allocates for a frame, and no input is an error.
package dissect

import (
	"encoding/binary"

	"sluice/internal/offline/pcap"
	"sluice/internal/packet"
)

var be, le = binary.BigEndian, binary.LittleEndian

// maxLinkBytes is far more than any real link header. It bounds what a replay keeps beside a waiting packet.
const maxLinkBytes = 4096

// Content is what a frame holds, as far as its link header tells.
type Content uint8

// The kinds of content. A frame of any but the first is bypassed.
const (
	Parsable  Content = iota
	NoIP              // such as a beacon, or a header that is cut short
	Encrypted         // or compressed
	UnknownLink
)

// Payload is where the engine is to start on a frame.
type Payload struct {
	Offset   int // at most the frame's length
	Framing  packet.Framing
	Content  Content
	hasCRC32 bool // a radio's header says that the frame ends in one

	// If the frame is an A-MSDU, Offset is in its first subframe, and this is where that begins.
	subframes int
}

// TrailerBytes returns the length of the checksum that ends the frame on the wire.
func (p Payload) TrailerBytes(frame *pcap.Packet) int {
	if p.hasCRC32 {
		return crc32Bytes
	}
	return int(frame.FCSBytes)
}

func at(offset int, framing packet.Framing) Payload { return Payload{Offset: offset, Framing: framing} }

// after moves a payload that was found in data[offset:].
func (p Payload) after(offset int) Payload {
	if p.Offset += offset; p.subframes > 0 {
		p.subframes += offset
	}
	return p
}

// Link types, by their numbers at tcpdump.org.
const (
	linkTokenRing   = 6
	linkSLIP        = 8
	linkPPP         = 9
	linkFDDI        = 10
	linkRawLinux    = 12 // old tools wrote their system's own number for raw IP
	linkRawOpenBSD  = 14
	linkPPPInHDLC   = 50
	linkPPPoE       = 51
	linkATM         = 100
	linkCiscoHDLC   = 104
	linkWLAN        = 105
	linkFrameRelay  = 107
	linkEnc         = 109
	linkPflog       = 117
	linkPrism       = 119
	linkRadiotap    = 127
	linkPktapDarwin = 149 // macOS writes this private number in pcap files
	linkAVS         = 163
	linkJuniper     = 178
	linkPPI         = 192
	linkPPPWithDir  = 204
	linkIPNet       = 226
	linkNFLOG       = 239
	linkIPoIB       = 242
	linkPktap       = 258
	linkBroadcom    = 281
	linkBroadcomPre = 282
	linkDSA         = 284
	linkEDSA        = 285
)

// Find looks through a frame's link header. It may change the header's byte order.
func Find(link pcap.LinkType, frame []byte) Payload {
	if link == pcap.LinkEthernet {
		return at(0, packet.Ethernet)
	}
	var found Payload
	switch link {
	case linkPPI:
		found = afterPPI(frame)
	case linkPktap, linkPktapDarwin:
		found = afterPktap(frame)
	default:
		found = afterLink(link, frame)
	}
	if found.Content == Parsable && found.Offset > min(len(frame), maxLinkBytes) {
		found.Content = NoIP
	}
	if found.Content != Parsable {
		// The engine bypasses what begins with no IP header.
		return Payload{Offset: len(frame), Content: found.Content}
	}
	return found
}

// afterLink knows the link types that do not hold another by its number.
func afterLink(link pcap.LinkType, frame []byte) Payload {
	switch link {
	case pcap.LinkEthernet:
		return at(0, packet.Ethernet)
	case pcap.LinkRaw, pcap.LinkIPv4, pcap.LinkIPv6, linkRawLinux, linkRawOpenBSD:
		return at(0, packet.IP)
	case pcap.LinkCooked:
		return at(0, packet.Cooked)
	case pcap.LinkCooked2:
		return at(0, packet.Cooked2)
	case pcap.LinkNull, pcap.LinkLoop:
		return at(0, packet.Loopback)

	case linkWLAN:
		return afterWLAN(frame, false)
	case linkRadiotap:
		return afterRadiotap(frame)
	case linkPrism, linkAVS:
		return afterPrism(frame)

	case linkPPP, linkPPPInHDLC:
		return afterPPP(frame)
	case linkPPPWithDir:
		return afterPPP(from(frame, 1)).after(1)
	case linkPPPoE:
		return afterPPP(from(frame, 6)).after(6)
	case linkCiscoHDLC:
		return at(2, packet.EtherType)
	case linkFrameRelay:
		return afterFrameRelay(frame)
	case linkSLIP:
		return at(16, packet.IP)
	case linkATM:
		return afterSNAP(frame, 0)

	case linkNFLOG:
		return afterNFLOG(frame)
	case linkPflog:
		return afterPflog(frame)
	case linkEnc:
		return at(12, packet.IP)
	case linkIPNet:
		return at(24, packet.IP)

	case linkFDDI:
		return afterSNAP(frame, 13)
	case linkTokenRing:
		return afterTokenRing(frame)
	case linkIPoIB:
		return afterIPoIB(frame)
	case linkJuniper:
		return afterJuniper(frame)
	// A switch chip's tag lies before or after the MAC addresses.
	case linkBroadcomPre:
		return at(4, packet.Ethernet)
	case linkBroadcom, linkDSA:
		return at(16, packet.EtherType)
	case linkEDSA:
		return at(20, packet.EtherType)
	}
	return Payload{Content: UnknownLink}
}

// from returns the bytes from an offset on, which may lie past their end.
func from(data []byte, offset int) []byte { return data[min(offset, len(data)):] }

func hasPrefix(data []byte, prefix string) bool {
	return len(data) >= len(prefix) && string(data[:len(prefix)]) == prefix
}

// roundUp is for a power of two.
func roundUp(n, multiple int) int { return (n + multiple - 1) &^ (multiple - 1) }

// afterSNAP passes an LLC header that carries an EtherType, by RFC 1042 or 802.1H.
func afterSNAP(frame []byte, offset int) Payload {
	if llc := from(frame, offset); hasPrefix(llc, "\xaa\xaa\x03\x00\x00\x00") || hasPrefix(llc, "\xaa\xaa\x03\x00\x00\xf8") {
		return at(offset+6, packet.EtherType)
	} else if hasPrefix(llc, "\xaa\xaa\x03\x00\x80\xc2\x00\x07") { // bridged, as on DSL; two bytes of padding follow
		return at(offset+10, packet.Ethernet)
	}
	return Payload{Content: NoIP}
}
