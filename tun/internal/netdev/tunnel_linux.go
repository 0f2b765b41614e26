package netdev

import (
	"cmp"
	"math/bits"
	"net"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
)

// IsTunnel reports whether link has a remote end, and so a path MTU.
func IsTunnel(link netlink.Link) bool {
	remote, _ := outerHeaders(link)
	return remote != nil
}

// TunnelMTU returns the longest packet that fits the path beneath a tunnel, if
// that is less than the tunnel's own MTU, and otherwise 0. The kernel learns a
// path's MTU without announcing it, so callers must poll.
func (ns *Namespace) TunnelMTU(link netlink.Link) int {
	remote, headerBytes := outerHeaders(link)
	if remote == nil {
		return 0
	}
	routes, err := ns.RouteGet(remote)
	if err != nil || len(routes) == 0 {
		return 0 // nothing passes, whatever its length
	}
	beneath, err := ns.LinkByIndex(routes[0].LinkIndex)
	if err != nil {
		return 0
	}
	const ipv4Bytes, ipv6Bytes = 20, 40
	mtu := cmp.Or(routes[0].MTU, beneath.Attrs().MTU) - headerBytes - ipv4Bytes
	if remote.To4() == nil {
		mtu -= ipv6Bytes - ipv4Bytes
	}
	if mtu >= link.Attrs().MTU {
		return 0
	}
	return max(mtu, 0)
}

// outerHeaders returns a tunnel's remote end, and what it puts between the outer and the inner IP header.
func outerHeaders(link netlink.Link) (remote net.IP, bytes int) {
	const ethernetBytes, udpBytes, vxlanBytes, limitOptionBytes = 14, 8, 8, 8 // Geneve's header is as long as VXLAN's
	gre := func(flags uint16) int { return 4 + 4*bits.OnesCount16(flags&(nl.GRE_CSUM|nl.GRE_KEY|nl.GRE_SEQ)) }
	overUDP := func(kind uint16) int {
		return map[netlink.TunnelEncapType]int{netlink.FOU: udpBytes, netlink.GUE: udpBytes + 4}[netlink.TunnelEncapType(kind)]
	}
	switch link := link.(type) {
	case *netlink.Vxlan:
		return link.Group, udpBytes + vxlanBytes + ethernetBytes
	case *netlink.Geneve:
		return link.Remote, udpBytes + vxlanBytes + ethernetBytes
	case *netlink.Gretap:
		return link.Remote, overUDP(link.EncapType) + gre(link.OFlags) + ethernetBytes
	case *netlink.Gretun:
		return link.Remote, overUDP(link.EncapType) + gre(link.OFlags)
	case *netlink.Iptun:
		return link.Remote, overUDP(link.EncapType)
	case *netlink.Sittun:
		return link.Remote, overUDP(link.EncapType)
	case *netlink.Ip6tnl:
		if link.Flags&uint32(netlink.IP6_TNL_F_IGN_ENCAP_LIMIT) == 0 {
			bytes = limitOptionBytes
		}
		return link.Remote, bytes + overUDP(link.EncapType)
	}
	return nil, 0
}
