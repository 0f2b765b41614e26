package packet

// PieceBytes returns the room that Cut needs for count segments.
func (h *Header) PieceBytes(count int) int {
	return int(h.payload) + count*int(h.segmentBytes)
}

// Cut writes to dst the frame that holds count segments of a super-packet,
// starting at segment first, and returns that frame and its header.
//
// To cut in place, without moving any payload, pass data[first*h.SegmentBytes():] as dst.
func (h *Header) Cut(dst, data []byte, first, count int) ([]byte, Header) {
	size, headers := int(h.segmentBytes), int(h.payload)
	frameEnd := int(h.network) + h.Length
	from := headers + first*size
	to := min(from+count*size, frameEnd)

	copy(dst, data[:headers])
	captured := copy(dst[headers:], data[min(from, len(data)):min(to, len(data))])
	dst = dst[:headers+captured]

	piece := *h
	piece.Length = headers - int(h.network) + to - from
	piece.rewriteIP(dst, first)
	piece.rewriteTransport(dst, first, to == frameEnd)
	if h.virtio {
		piece.rewriteVirtio(dst, first, count, h.transportBytes())
	} else if captured == to-from {
		piece.finishChecksum(dst)
	}
	if count == 1 {
		piece.payload, piece.segmentBytes = 0, 0
	}
	return dst, piece
}

func (h *Header) transportBytes() int { return h.Length - int(h.transport-h.network) }

func (h *Header) rewriteIP(frame []byte, first int) {
	if h.pppoe != 0 {
		be.PutUint16(frame[h.pppoe+4:], uint16(h.Length+int(h.network-h.pppoe)-pppoeHeaderBytes))
	}
	ip := frame[h.network:h.transport]
	if h.Version == 6 {
		be.PutUint16(ip[4:], uint16(h.Length-ipv6HeaderBytes))
		return
	}
	be.PutUint16(ip[2:], uint16(h.Length))
	be.PutUint16(ip[4:], be.Uint16(ip[4:])+uint16(first))
	be.PutUint16(ip[10:], 0)
	be.PutUint16(ip[10:], ^fold(sumWords(ip)))
}

func (h *Header) rewriteTransport(frame []byte, first int, isLast bool) {
	transport := frame[h.transport:]
	if h.Proto == ProtoUDP {
		be.PutUint16(transport[4:], uint16(h.transportBytes()))
		return
	}
	const fin, psh, cwr = 0x01, 0x08, 0x80
	be.PutUint32(transport[4:], be.Uint32(transport[4:])+uint32(first)*uint32(h.segmentBytes))
	if first > 0 {
		transport[13] &^= cwr
	}
	if !isLast {
		transport[13] &^= fin | psh
	}
}

// rewriteVirtio leaves the checksum unfinished, so that no payload is ever summed here.
func (h *Header) rewriteVirtio(frame []byte, first, count, transportBytesBefore int) {
	checksum := frame[int(h.transport)+h.checksumOffset():]
	if frame[virtioFlags]&checksumUnfinished != 0 {
		// Keep the kernel's sum of addresses: with a routing header it is not of those in the IP header.
		be.PutUint16(checksum, replaceTerm(be.Uint16(checksum), fold(uint64(transportBytesBefore)), uint16(h.transportBytes())))
	} else {
		be.PutUint16(checksum, h.pseudoHeaderSum(frame))
	}
	frame[virtioFlags] = checksumUnfinished
	native.PutUint16(frame[virtioChecksumStart:], uint16(h.transport-VirtioBytes))
	native.PutUint16(frame[virtioChecksumOffset:], uint16(h.checksumOffset()))
	native.PutUint16(frame[virtioHeaderLength:], uint16(h.payload-VirtioBytes))
	if first > 0 {
		frame[virtioGSOType] &^= gsoECN
	}
	if count == 1 {
		frame[virtioGSOType] = gsoNone
		native.PutUint16(frame[virtioGSOSize:], 0)
	}
}

func (h *Header) finishChecksum(frame []byte) {
	transport := frame[h.transport:]
	checksum := transport[h.checksumOffset():]
	be.PutUint16(checksum, h.pseudoHeaderSum(frame))
	sum := ^fold(sumWords(transport))
	if sum == 0 && h.Proto == ProtoUDP {
		sum = 0xffff // zero would mean "no checksum"
	}
	be.PutUint16(checksum, sum)
}

func (h *Header) pseudoHeaderSum(frame []byte) uint16 {
	return fold(sumWords(h.Addresses(frame)) + uint64(h.Proto) + uint64(h.transportBytes()))
}

func (h *Header) checksumOffset() int {
	if h.Proto == ProtoUDP {
		return 6
	}
	return 16
}
