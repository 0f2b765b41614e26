package netdev

import (
	"io/fs"
	"net"

	"github.com/vishvananda/netlink"

	"sluice/tun/internal/setup"
)

// CarriesEthernet says whether link's packets have an Ethernet header or are
// bare IP. It refuses a link whose packets would not survive the trip, which
// keeps their bytes but not what the kernel knew about them.
func CarriesEthernet(link netlink.Link) (bool, error) {
	name, encapsulation := link.Attrs().Name, link.Attrs().EncapType
	if needsRoute(link) {
		return false, setup.Refuse(fs.ErrInvalid, "%s is a %s link that needs each packet's route, which steering loses; shape the interface beneath it", name, link.Type())
	}
	if link.Type() == "ifb" {
		return false, setup.Refuse(fs.ErrInvalid, "%s is an IFB device, which needs each packet's original interface; shape that interface, with --direction ingress for what it receives", name)
	}
	switch encapsulation {
	case "ether":
		return true, nil
	case "none", "void", "ppp", "ipip", "sit", "tunnel6", "gre", rawIP:
		return false, nil
	case "loopback":
		return false, setup.Refuse(fs.ErrInvalid, "%s is a loopback interface, which cannot be shaped; create a test interface with --tun", name)
	}
	return false, setup.Refuse(fs.ErrInvalid, "%s is a link of type %s, which cannot be shaped; choose an Ethernet or IP-only interface", name, encapsulation)
}

// rawIP is netlink's name for ARPHRD_RAWIP, which mobile modems use.
const rawIP = "unknown519"

// needsRoute reports whether link learns from a packet's route where to send it.
func needsRoute(link netlink.Link) bool {
	anyRemote := func(remote net.IP) bool { return remote == nil || remote.IsUnspecified() }
	switch link := link.(type) {
	case *netlink.Vxlan:
		return link.FlowBased
	case *netlink.Geneve:
		return link.FlowBased
	case *netlink.Gretap:
		return link.FlowBased
	case *netlink.Gretun:
		return anyRemote(link.Remote) || link.Remote.IsMulticast() // then the neighbour gives the outer header
	case *netlink.Iptun:
		return anyRemote(link.Remote)
	case *netlink.Sittun:
		return anyRemote(link.Remote)
	case *netlink.Ip6tnl:
		return anyRemote(link.Remote)
	case *netlink.Vti, *netlink.Xfrmi, *netlink.Vrf, *netlink.BareUDP:
		return true
	}
	return false
}

// IsUp reports whether link is administratively up.
func IsUp(link netlink.Link) bool {
	return link.Attrs().Flags&net.FlagUp != 0
}
