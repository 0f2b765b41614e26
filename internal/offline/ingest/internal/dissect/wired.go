package dissect

import "sluice/internal/packet"

// afterPPP also takes Cisco's HDLC, which shares its link types.
func afterPPP(frame []byte) Payload {
	const ciscoUnicast, ciscoMulticast, vanJacobson, compressed, encrypted = 0x0f, 0x8f, 0x2d, 0xfd, 0x53
	if len(frame) < 4 {
		return Payload{Content: NoIP}
	}
	if (frame[0] == ciscoUnicast || frame[0] == ciscoMulticast) && frame[1] == 0 {
		return at(2, packet.EtherType)
	}
	offset := 0
	if frame[0] == 0xff && frame[1] == 3 { // the address and control fields are optional
		offset = 2
	}
	protocol := frame[offset]
	if protocol == 0 {
		protocol = frame[offset+1]
	}
	if protocol == vanJacobson || protocol == compressed || protocol == encrypted {
		return Payload{Content: Encrypted}
	}
	return at(offset, packet.PPP)
}

// afterFrameRelay takes RFC 2427's encapsulation, and Cisco's.
func afterFrameRelay(frame []byte) Payload {
	const lastOfAddress, longestAddress = 1, 4
	offset := 2
	for offset < min(len(frame), longestAddress) && frame[offset-1]&lastOfAddress == 0 {
		offset++
	}
	switch rest := from(frame, offset); {
	case hasPrefix(rest, "\x03\xcc"), hasPrefix(rest, "\x03\x8e"):
		return at(offset+2, packet.IP)
	case hasPrefix(rest, "\x03\x00\x80\x00\x00\x00"):
		return at(offset+6, packet.EtherType)
	case hasPrefix(rest, "\x03\xcf"):
		return at(offset+2, packet.PPP)
	}
	return at(offset, packet.EtherType)
}

func afterTokenRing(frame []byte) Payload {
	const headerBytes, sourceAt, hasRoute, routeLength = 14, 8, 0x80, 0x1f
	if len(frame) > headerBytes && frame[sourceAt]&hasRoute != 0 {
		return afterSNAP(frame, headerBytes+int(frame[headerBytes]&routeLength))
	}
	return afterSNAP(frame, headerBytes)
}

// afterIPoIB passes 40 bytes of addresses, an EtherType and two reserved bytes.
func afterIPoIB(frame []byte) Payload {
	if etherType := from(frame, 40); hasPrefix(etherType, "\x08\x00") || hasPrefix(etherType, "\x86\xdd") {
		return at(44, packet.IP)
	}
	return Payload{Content: NoIP}
}

// afterJuniper passes the header of an Ethernet interface of Junos.
func afterJuniper(frame []byte) Payload {
	const noLinkHeader, hasExtensions = 0x02, 0x80
	if len(frame) < 6 || !hasPrefix(frame, "MGC") {
		return Payload{Content: NoIP}
	}
	offset := 4
	if frame[3]&hasExtensions != 0 {
		offset += 2 + int(be.Uint16(frame[4:]))
	}
	if frame[3]&noLinkHeader != 0 { // a protocol number stands for it
		return at(offset+4, packet.IP)
	}
	return at(offset, packet.Ethernet)
}
