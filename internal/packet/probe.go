package packet

import "net/netip"

// ProbeBytes is the length of the ICMP message that measures a link's delay: that of a timestamp request.
const ProbeBytes = 20

// ProbeLength returns the IP length of a probe to an address, and of its reply.
func ProbeLength(to netip.Addr) int {
	if to.Is4() {
		return ipv4HeaderBytes + ProbeBytes
	}
	return ipv6HeaderBytes + ProbeBytes
}
