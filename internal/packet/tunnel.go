package packet

import "math/bits"

const (
	protoIPv4 = 4
	protoIPv6 = 41
	protoGRE  = 47
)

// Inner returns the frame inside an IP-in-IP or GRE packet, or nil if this is neither.
// Tunnels over UDP need no opening to tell flows apart: their source port does that.
func (h *Header) Inner(data []byte) ([]byte, Framing) {
	if h.Proto != protoIPv4 && h.Proto != protoIPv6 && h.Proto != protoGRE || h.Fragment {
		return nil, IP
	}
	payload := h.AfterIP(data)
	if h.Proto != protoGRE {
		return payload, IP
	}
	const (
		optionalWords   = 0xb000 // checksum, key and sequence number
		otherVersions   = 0x4007 // or source routing
		bridgedEthernet = 0x6558
	)
	if len(payload) < 4 || be.Uint16(payload)&otherVersions != 0 {
		return nil, IP
	}
	inner := payload[min(4+4*bits.OnesCount16(be.Uint16(payload)&optionalWords), len(payload)):]
	switch be.Uint16(payload[2:]) {
	case etherIPv4, etherIPv6:
		return inner, IP
	case bridgedEthernet:
		return inner, Ethernet
	}
	return nil, IP
}

// AfterIP returns what follows the IP header and its extensions. The header must have a Version.
func (h *Header) AfterIP(data []byte) []byte {
	ip := data[h.network:]
	at := int(ip[0]&0x0f) * 4
	if h.Version == 6 {
		at = ipv6HeaderBytes
		for kind := ip[6]; isExtension(kind); {
			if at+2 > len(ip) {
				return nil
			}
			kind, at = ip[at], at+extensionBytes(kind, ip[at+1])
		}
	}
	return ip[min(at, len(ip)):]
}
