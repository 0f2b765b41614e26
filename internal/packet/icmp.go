package packet

const icmpHeaderBytes = 8

// ICMP is a message of either IP version, with at least its first eight bytes.
type ICMP []byte

// ICMP returns the packet's message, or nil if it has none or is a later fragment.
func (h *Header) ICMP(data []byte) ICMP {
	if h.Version == 4 && h.Proto == ProtoICMP || h.Version == 6 && h.Proto == ProtoICMPv6 {
		if message := h.Transport(data); len(message) >= icmpHeaderBytes {
			return message
		}
	}
	return nil
}

// Type returns the kind of message.
func (m ICMP) Type() uint8 { return m[0] }

// Identifier is the same in a request and its reply.
func (m ICMP) Identifier() uint16 { return be.Uint16(m[4:]) }

// Quoted returns the start of the packet that an error is about, or nil if the message is no error.
func (m ICMP) Quoted(ipVersion uint8) []byte {
	const unreachable, quench, redirect, timeExceeded, badParameter, firstInformationalV6 = 3, 4, 5, 11, 12, 128
	kind := m.Type()
	if ipVersion == 6 && kind < firstInformationalV6 ||
		ipVersion == 4 && (kind == unreachable || kind == quench || kind == redirect || kind == timeExceeded || kind == badParameter) {
		return m[icmpHeaderBytes:]
	}
	return nil
}

// isNeighbourDiscovery is for an IPv6 packet with ICMP right after its header. It asks what RFC 4861 has a
// receiver ask, and that a packet which a router would pass on has no room to carry anything else.
func isNeighbourDiscovery(ip []byte) bool {
	const (
		routerSolicitation, neighbourSolicitation, neighbourAdvertisement, redirect = 133, 135, 136, 137

		onLinkHopLimit  = 255
		longestRoutable = 24 + 24 + 16 // the message, the longest link-layer address, and a nonce
	)
	message := ip[ipv6HeaderBytes:]
	if len(message) == 0 || message[0] < routerSolicitation || message[0] > redirect || ip[7] != onLinkHopLimit || len(message) > 1 && message[1] != 0 {
		return false
	}
	return !isRoutable(ip) || (message[0] == neighbourSolicitation || message[0] == neighbourAdvertisement) && be.Uint16(ip[4:]) <= longestRoutable
}

// IsRoutable reports whether neither address of an IPv6 packet is confined to the link.
func (h *Header) IsRoutable(data []byte) bool { return isRoutable(data[h.network:]) }

func isRoutable(ip []byte) bool {
	isLinkLocal := func(address []byte) bool {
		return address[0] == 0xfe && address[1]&0xc0 == 0x80 || address[0] == 0xff && address[1]&0x0f == 2
	}
	return !isLinkLocal(ip[8:]) && !isLinkLocal(ip[24:])
}
