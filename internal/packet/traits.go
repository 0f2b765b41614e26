package packet

// MACAddressBytes returns the destination's address and then the source's, or nil unless the frame is Ethernet.
func MACAddressBytes(frame []byte, framing Framing) []byte {
	at := VirtioLength(framing)
	if !IsEthernet(framing) || len(frame) < at+macAddressesBytes {
		return nil
	}
	return frame[at:][:macAddressesBytes]
}

// MACAddresses returns those of an Ethernet frame.
func MACAddresses(frame []byte, framing Framing) (src, dst uint64, ok bool) {
	both := MACAddressBytes(frame, framing)
	if both == nil {
		return 0, 0, false
	}
	return MACNumber(both[macAddressesBytes/2:]), MACNumber(both), true
}

// MACNumber returns the first six bytes as a number.
func MACNumber(address []byte) uint64 {
	return uint64(be.Uint16(address))<<32 | uint64(be.Uint32(address[2:]))
}

// TCPFlags returns those of a TCP packet. Of a super-packet it leaves out the ones that only its first or last segment has.
func (h *Header) TCPFlags(frame []byte) (flags uint8, ok bool) {
	const flagsAt, finPushCWR = 13, 0x89
	if h.Proto != ProtoTCP || !h.HasPorts || len(frame) <= int(h.transport)+flagsAt {
		return 0, false
	}
	flags = frame[h.transport+flagsAt]
	if count, _, _ := h.Segments(); count > 1 {
		flags &^= finPushCWR
	}
	return flags, true
}
