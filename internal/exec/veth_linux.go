package exec

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

// slot numbers the execs that one host has at a time. It decides their device's
// name, which two cannot both have, and so keeps their addresses apart.
type slot int

// slotNetworks are for documentation (RFC 5737), so they hide no real host.
var slotNetworks = [...][3]byte{{203, 0, 113}, {198, 51, 100}, {192, 0, 2}}

const (
	slotsPerNetwork = 126
	slots           = slot(slotsPerNetwork * len(slotNetworks))
)

func (s slot) name() string          { return fmt.Sprint("slx-", int(s)) }
func (s slot) host() []netip.Addr    { return s.addresses(2) }
func (s slot) command() []netip.Addr { return s.addresses(3) }

func (s slot) addresses(first byte) []netip.Addr {
	network, last := s/slotsPerNetwork, first+2*byte(s%slotsPerNetwork)
	v4, v6 := slotNetworks[network], gatewayAddresses[1].As16()
	v6[14], v6[15] = byte(network), last
	return []netip.Addr{netip.AddrFrom4([4]byte{v4[0], v4[1], v4[2], last}), netip.AddrFrom16(v6)}
}

// veth joins the gateway to the host. It goes with the gateway's namespace, however we end.
type veth struct {
	slot      slot
	addresses []netip.Addr // the host's
	link      netlink.Link // the host's end
}

const gatewayEnd = "host0"

func joinHost(gateway namespace, versions int) (*veth, error) {
	if !hasIPv6() {
		versions = 1
	}
	sysctls := [][2]string{{"ipv4/ip_forward", "1"}}
	if versions > 1 {
		// The first decides whether packets are forwarded. The second would have each device announce a router, across the link.
		sysctls = append(sysctls, [2]string{"ipv6/conf/all/forwarding", "1"}, [2]string{"ipv6/conf/default/forwarding", "0"})
	}
	for _, setting := range sysctls {
		if err := gateway.sysctl(setting[0], setting[1]); err != nil {
			return nil, err
		}
	}
	v, err := addVeth(gateway)
	if err != nil {
		return nil, err
	}
	v.addresses = v.slot.host()[:versions]
	if err := v.configure(gateway); err != nil {
		return nil, errors.Join(fmt.Errorf("setting up %s: %w", v.slot.name(), err), v.close())
	}
	return v, nil
}

func addVeth(gateway namespace) (*veth, error) {
	taken, err := hostNetworks()
	if err != nil {
		return nil, err
	}
	// With one address at both ends, neither need look for its neighbour.
	mac := net.HardwareAddr{0x02, 0, 0, 0, 0x51, 0xce}
	for s := range slots {
		if slices.ContainsFunc(taken, func(n *net.IPNet) bool {
			return n.Contains(s.host()[0].AsSlice()) || n.Contains(s.command()[0].AsSlice())
		}) {
			continue
		}
		attributes := netlink.NewLinkAttrs()
		attributes.Name, attributes.HardwareAddr = s.name(), mac
		link := netlink.NewVeth(attributes)
		link.PeerName, link.PeerHardwareAddr, link.PeerNamespace = gatewayEnd, mac, netlink.NsFd(gateway.file)
		if err := netlink.LinkAdd(link); err == nil {
			return &veth{slot: s, link: link}, nil
		} else if !errors.Is(err, unix.EEXIST) {
			return nil, fmt.Errorf("adding the veth %s: %w", s.name(), err)
		}
	}
	return nil, fmt.Errorf("all %d pairs of addresses are in use", slots)
}

// hostNetworks returns the IPv4 addresses and routes that the host has, but for those as wide as a VPN's default.
func hostNetworks() (networks []*net.IPNet, err error) {
	const widest = 8
	routes, err := netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{Table: unix.RT_TABLE_UNSPEC}, netlink.RT_FILTER_TABLE)
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) { // by another exec, whose device's name protects it
		return nil, fmt.Errorf("listing the host's routes: %w", err)
	}
	for _, route := range routes {
		if route.Dst == nil {
			continue
		}
		if bits, _ := route.Dst.Mask.Size(); bits >= widest {
			networks = append(networks, route.Dst)
		}
	}
	return networks, nil
}

func (v *veth) configure(gateway namespace) error {
	host := new(netlink.Handle)
	far, err := gateway.LinkByName(gatewayEnd)
	if err != nil {
		return err
	}
	if err := cmp.Or(setUpQuietly(host, v.link), setUpQuietly(gateway.Handle, far)); err != nil {
		return err
	}
	for _, addr := range v.addresses {
		if err := host.AddrAdd(v.link, &netlink.Addr{IPNet: netipx.AddrIPNet(addr), Flags: unix.IFA_F_NODAD}); err != nil {
			return err
		}
	}
	return cmp.Or(addRoutes(host, v.slot.name(), v.slot.command()[:len(v.addresses)]), addRoutes(gateway.Handle, gatewayEnd, v.addresses))
}

// setUpQuietly leaves a link without neighbour discovery or a link-local address, so that it works at once.
func setUpQuietly(in *netlink.Handle, link netlink.Link) error {
	const generateNone = 1
	if err := in.LinkSetIP6AddrGenMode(link, generateNone); err != nil && !errors.Is(err, unix.EAFNOSUPPORT) {
		return err
	}
	return cmp.Or(in.LinkSetARPOff(link), in.LinkSetUp(link))
}

// close does not leave the device to the namespace, which the kernel removes a little after our end.
func (v *veth) close() error {
	if err := netlink.LinkDel(v.link); err != nil && !errors.Is(err, unix.ENODEV) {
		return fmt.Errorf("deleting %s: %w", v.slot.name(), err)
	}
	return nil
}
