package packet

import (
	"cmp"
	"encoding/binary"
)

// VirtioBytes is the length of the header that a device with offloads puts before each frame.
const VirtioBytes = 10

// The virtio header's fields, in host byte order, and their values.
const (
	virtioFlags          = 0
	virtioGSOType        = 1
	virtioHeaderLength   = 2
	virtioGSOSize        = 4
	virtioChecksumStart  = 6
	virtioChecksumOffset = 8

	checksumUnfinished = 1

	gsoNone  = 0
	gsoTCPv4 = 1
	gsoTCPv6 = 4
	gsoUDP   = 5
	gsoECN   = 0x80
)

var native = binary.NativeEndian

// WithoutVirtio returns the frame after a virtio header. If it is an ordinary
// packet whose checksum was left to the network card, that is finished first.
func WithoutVirtio(data []byte) []byte {
	if len(data) < VirtioBytes {
		return nil
	}
	frame := data[VirtioBytes:]
	start := int(native.Uint16(data[virtioChecksumStart:]))
	field := start + int(native.Uint16(data[virtioChecksumOffset:]))
	if data[virtioFlags]&checksumUnfinished != 0 && data[virtioGSOType] == gsoNone && field+2 <= len(frame) {
		be.PutUint16(frame[field:], cmp.Or(^fold(sumWords(frame[start:])), 0xffff))
	}
	return frame
}

func (h *Header) parseSuperPacket(data []byte) {
	switch kind := data[virtioGSOType] &^ gsoECN; {
	case h.Proto == ProtoTCP && (kind == gsoTCPv4 || kind == gsoTCPv6):
	case h.Proto == ProtoUDP && kind == gsoUDP:
	default:
		return
	}
	// A checksum that starts elsewhere belongs to a tunnel's inner packet, which only the kernel can cut.
	inner := data[virtioFlags]&checksumUnfinished != 0 && int32(native.Uint16(data[virtioChecksumStart:])) != h.transport-VirtioBytes
	if !inner {
		h.SetSegmentBytes(data, int(native.Uint16(data[virtioGSOSize:])))
	}
}

// transportEnd returns the offset of the TCP or UDP payload, or 0 if the headers are not all there.
// The kernel fills hdr_len from its own buffer layout, so it measures them instead.
func (h *Header) transportEnd(data []byte) int {
	start := int(h.transport)
	if start == 0 || h.Fragment {
		return 0
	}
	end := 0
	switch {
	case h.Proto == ProtoUDP:
		end = start + udpHeaderBytes
	case h.Proto == ProtoTCP && len(data) >= start+tcpHeaderBytes && int(data[start+12]>>4)*4 >= tcpHeaderBytes:
		end = start + int(data[start+12]>>4)*4
	}
	if end > len(data) {
		return 0
	}
	return end
}

// SetSegmentBytes makes a TCP or UDP packet a super-packet whose segments each
// carry this much payload. It leaves alone a packet that cannot be cut so.
func (h *Header) SetSegmentBytes(data []byte, payloadBytes int) {
	end := h.transportEnd(data)
	if end != 0 && payloadBytes > 0 && payloadBytes <= 0xffff && int(h.network)+h.Length-end > payloadBytes {
		h.payload, h.segmentBytes = int32(end), uint16(payloadBytes)
	}
}

// Divide makes a captured TCP packet longer than mtu a super-packet of segments that fit it.
func (h *Header) Divide(data []byte, mtu int) {
	if h.Proto == ProtoTCP {
		h.SetSegmentBytes(data, mtu-(h.transportEnd(data)-int(h.network)))
	}
}

// SegmentBytes returns the payload in each full segment, or 0 for an ordinary packet.
func (h *Header) SegmentBytes() int { return int(h.segmentBytes) }

// Segments returns how many packets this frame will be on the wire, the IP
// length of each but the last, and that of the last.
func (h *Header) Segments() (count, fullLength, lastLength int) {
	if h.segmentBytes == 0 {
		return 1, h.Length, h.Length
	}
	headers, size := int(h.payload-h.network), int(h.segmentBytes)
	count = (h.Length - headers + size - 1) / size
	return count, headers + size, h.Length - (count-1)*size
}

// LinkBytes returns the length of all that comes before the IP header.
func (h *Header) LinkBytes() int { return int(h.network) }
