package dissect

import (
	"math/bits"

	"sluice/internal/offline/pcap"
	"sluice/internal/packet"
)

const (
	protoIPv4    = 4
	protoIPv6    = 41
	protoGRE     = 47
	protoEtherIP = 97

	etherIPv4     = 0x0800
	etherIPv6     = 0x86dd
	etherBridged  = 0x6558
	etherPPP      = 0x880b
	etherMPLS     = 0x8847
	etherERSPAN   = 0x88be // types I and II
	etherERSPANv3 = 0x22eb

	portGTP        = 2152
	portGRE        = 4754
	portVXLAN      = 4789
	portVXLANGPE   = 4790
	portGeneve     = 6081
	portMPLS       = 6635
	portLinuxVXLAN = 8472
	portTZSP       = 37008

	udpHeaderBytes = 8
)

// inner is the frame that a tunnel's header leads to. The zero value is none.
type inner struct {
	offset    int
	link      pcap.LinkType // Ethernet, raw IP or, by TZSP, 802.11
	etherType uint16        // if what follows has no link header
	found     bool
}

func frameAt(offset int, link pcap.LinkType) inner {
	return inner{offset: offset, link: link, found: true}
}

func (i inner) after(offset int) inner {
	i.offset += offset
	return i
}

// typedAt is for a header that names its payload by an EtherType.
func typedAt(offset int, etherType uint16) inner {
	switch etherType {
	case etherBridged:
		return frameAt(offset, pcap.LinkEthernet)
	case etherIPv4, etherIPv6, etherMPLS:
		return inner{offset: offset, link: pcap.LinkRaw, etherType: etherType, found: true}
	}
	return inner{}
}

// ipAt is for a header that leaves it to the payload to say which IP it is.
func ipAt(data []byte, offset int) inner {
	switch {
	case offset >= len(data):
	case data[offset]>>4 == 4:
		return typedAt(offset, etherIPv4)
	case data[offset]>>4 == 6:
		return typedAt(offset, etherIPv6)
	}
	return inner{}
}

// findInner looks through what follows an IP header.
func findInner(h *packet.Header, data []byte) inner {
	switch {
	case h.Proto == protoIPv4 || h.Proto == protoIPv6:
		return ipAt(data, 0)
	case h.Proto == protoGRE:
		return afterGRE(data)
	case h.Proto == protoEtherIP:
		return frameAt(2, pcap.LinkEthernet)
	case h.Proto == packet.ProtoUDP && h.HasPorts:
		return afterUDP(h.DstPort, from(data, udpHeaderBytes)).after(udpHeaderBytes)
	}
	return inner{}
}

func afterUDP(port uint16, data []byte) inner {
	const hasVNI, hasProtocol, gpeEthernet = 0x08, 0x04, 3
	if len(data) < 8 {
		return inner{}
	}
	switch port {
	case portVXLAN, portLinuxVXLAN, portVXLANGPE:
		if data[0]&hasProtocol != 0 && data[3] != gpeEthernet {
			return ipAt(data, 8)
		} else if data[0]&hasVNI != 0 {
			return frameAt(8, pcap.LinkEthernet)
		}
	case portGeneve:
		if version, optionWords := data[0]>>6, int(data[0]&0x3f); version == 0 {
			return typedAt(8+4*optionWords, be.Uint16(data[2:]))
		}
	case portGRE:
		return afterGRE(data)
	case portMPLS:
		return typedAt(0, etherMPLS)
	case portGTP:
		return afterGTP(data)
	case portTZSP:
		return afterTZSP(data)
	}
	return inner{}
}

func afterGRE(data []byte) inner {
	const optionalWords, hasSequence, sourceRouted = 0xb080, 0x1000, 0x4000 // checksum, key, sequence and PPTP's acknowledgement
	if len(data) < 4 || be.Uint16(data)&sourceRouted != 0 {
		return inner{}
	}
	flags := be.Uint16(data)
	length := 4 + 4*bits.OnesCount16(flags&optionalWords)
	switch etherType := be.Uint16(data[2:]); {
	case etherType == etherERSPAN && flags&hasSequence == 0: // type I has no header of its own
		return frameAt(length, pcap.LinkEthernet)
	case etherType == etherERSPAN:
		return frameAt(length+8, pcap.LinkEthernet)
	case etherType == etherERSPANv3:
		return afterERSPANv3(from(data, length)).after(length)
	case etherType == etherPPP:
		var h packet.Header
		ppp := afterPPP(from(data, length)).after(length)
		if h.Parse(from(data, ppp.Offset), ppp.Framing, 0); ppp.Content != Parsable || h.Version == 0 {
			return inner{}
		}
		return ipAt(data, ppp.Offset+h.LinkBytes())
	default:
		return typedAt(length, etherType)
	}
}

func afterERSPANv3(data []byte) inner {
	const hasSubheader, frameTypeIP = 1, 2
	length := 12
	if len(data) < length {
		return inner{}
	}
	if data[11]&hasSubheader != 0 {
		length += 8
	}
	if data[10]>>2&0x1f == frameTypeIP {
		return ipAt(data, length)
	}
	return frameAt(length, pcap.LinkEthernet)
}

// afterGTP passes the header of a mobile network's user traffic.
func afterGTP(data []byte) inner {
	const userData, hasOptions, hasExtension = 0xff, 0x07, 0x04
	if data[0]>>5 != 1 || data[1] != userData {
		return inner{}
	}
	length := 8
	if data[0]&hasOptions != 0 {
		length += 4
	}
	// Each extension begins with its length in words, and follows a byte that gives its type.
	for data[0]&hasExtension != 0 && length < len(data) && data[length-1] != 0 && data[length] != 0 {
		length += 4 * int(data[length])
	}
	return ipAt(data, length)
}

// afterTZSP passes the header with which MikroTik's routers stream a capture.
func afterTZSP(data []byte) inner {
	const ethernet, wlan, padding, end = 1, 18, 0, 1
	link := pcap.LinkEthernet
	if be.Uint16(data[2:]) == wlan {
		link = linkWLAN
	} else if be.Uint16(data[2:]) != ethernet {
		return inner{}
	}
	for tag := 4; data[0] == 1 && tag+1 < len(data); tag++ {
		if data[tag] == end {
			return frameAt(tag+1, link)
		} else if data[tag] != padding {
			tag += 1 + int(data[tag+1])
		}
	}
	return inner{}
}
