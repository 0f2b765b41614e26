package dissect

import (
	"bytes"
	"slices"

	"sluice/internal/offline/pcap"
	"sluice/internal/packet"
)

// afterNFLOG finds the payload among a logged packet's attributes. They are in their file's
// byte order, and the files that we write are little-endian, so it turns those that are not.
func afterNFLOG(frame []byte) Payload {
	const headerBytes, payload = 4, 9
	for offset := headerBytes; offset+4 <= len(frame); {
		attribute := frame[offset:]
		if attribute[3]&0x3f != 0 { // every type is under 256, but for two flags
			slices.Reverse(attribute[:2])
			slices.Reverse(attribute[2:4])
		}
		if le.Uint16(attribute[2:]) == payload {
			return at(offset+4, packet.IP)
		}
		offset += roundUp(max(int(le.Uint16(attribute)), 4), 4)
	}
	return Payload{Content: NoIP}
}

// afterPflog passes a header that gives its own length, less padding to four bytes or, from some 64-bit systems, to eight.
func afterPflog(frame []byte) Payload {
	if len(frame) == 0 {
		return Payload{Content: NoIP}
	}
	length := roundUp(int(frame[0]), 4)
	if length < len(frame) && frame[length] == 0 {
		length = roundUp(length, 8)
	}
	return at(length, packet.IP)
}

// The fields of macOS's PKTAP header.
const (
	pktapLinkAt    = 8
	pktapNameAt    = 12
	pktapNameBytes = 24
	pktapBytes     = 108 // at least
)

func isPktap(frame []byte) bool {
	return len(frame) >= pktapNameAt+pktapNameBytes && le.Uint32(frame) >= pktapBytes && le.Uint32(frame) <= maxLinkBytes
}

func afterPktap(frame []byte) Payload {
	if !isPktap(frame) {
		return Payload{Content: UnknownLink}
	}
	length := int(le.Uint32(frame))
	return afterLink(pcap.LinkType(le.Uint32(frame[pktapLinkAt:])), from(frame, length)).after(length)
}

// Device returns the index or the name of the interface that a frame crossed,
// for the link types of a capture on all interfaces that say so.
func Device(link pcap.LinkType, frame []byte) (index uint32, name []byte, ok bool) {
	const pflogNameAt, pflogNameBytes = 4, 16
	switch {
	case link == pcap.LinkCooked2 && len(frame) >= 8:
		return be.Uint32(frame[4:]), nil, true
	case (link == linkPktap || link == linkPktapDarwin) && isPktap(frame):
		name = frame[pktapNameAt:][:pktapNameBytes]
	case link == linkPflog && len(frame) >= pflogNameAt+pflogNameBytes:
		name = frame[pflogNameAt:][:pflogNameBytes]
	}
	name, _, _ = bytes.Cut(name, []byte{0})
	return 0, name, len(name) > 0
}

// Hop returns the bytes of a Linux cooked header that differ between the places where a host sees one packet:
// whether it came in or went out, and the interface's index or else the sender's link address.
func Hop(link pcap.LinkType, frame []byte) (kind byte, place []byte) {
	switch {
	case link == pcap.LinkCooked && len(frame) >= 16:
		return frame[1], frame[2 : 6+min(frame[5], 8)]
	case link == pcap.LinkCooked2 && len(frame) >= 20:
		return frame[10], frame[4:8]
	}
	return 0, nil
}

// Outgoing is the kind of hop by which a packet leaves the host.
const Outgoing = 4

// SetLength mends a link header for a payload of another length, if it gives that. Only NFLOG's does.
func SetLength(link pcap.LinkType, header []byte, payloadBytes int) {
	if link == linkNFLOG {
		le.PutUint16(header[len(header)-4:], uint16(4+payloadBytes))
	}
}
