package exec

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"syscall"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"

	"sluice/internal/daemon/api"
	"sluice/internal/daemon/device"
	"sluice/internal/settings"
	"sluice/policy"
	"sluice/tun"
)

// linkName is that of the shaped link's two ends.
const linkName = "sluice0"

// gatewayAddresses are IPv4, then IPv6, as in every such list here.
var gatewayAddresses = []netip.Addr{netip.MustParseAddr("203.0.113.1"), netip.MustParseAddr("2001:db8:51ce::1")}

// privateNetwork gives the command a namespace, whose only way out is the shaped link.
//
//	inside ══ link ══ gateway ── veth, as root ── host
//
// Forwarded ports end at the gateway. So they keep their numbers on the
// link, for rules to match, and the host's firewall has no say in them.
type privateNetwork struct {
	ports     []uint16
	joinsHost bool
	gid       int
	log       *slog.Logger

	inside, gateway namespace
	versions        int   // of IP: 1 if there is no IPv6
	host            *veth // nil without one
	forwarder       forwarder
}

func (n *privateNetwork) open(start settings.Start, _ []policy.Direction) (_ device.Link, err error) {
	if n.inside, err = newNamespace(); err != nil {
		return nil, err
	}
	if n.gateway, err = newNamespace(); err != nil {
		return nil, err
	}
	n.versions = 1
	_ = n.inside.do(func() error {
		if hasIPv6() {
			n.versions++
		}
		return nil
	})
	own := slot(0).command()
	if n.joinsHost {
		if n.host, err = joinHost(n.gateway, n.versions); err != nil {
			n.log.Warn("the command can reach only forwarded ports, and there is no $SLUICE_HOST", "reason", err)
		} else {
			own = n.host.slot.command()
		}
	}
	link, err := n.pair(own, start.Offload)
	if err != nil {
		return nil, err
	}
	if err := n.connect(); err != nil {
		return nil, cmp.Or(err, link.Close())
	}
	return device.Of(link, start), nil
}

func (n *privateNetwork) pair(own []netip.Addr, offload bool) (link *tun.Link, err error) {
	prefix := func(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }
	options := tun.PairOptions{Name: linkName, Netns: n.gateway.path(), Offload: offload}
	for i := range n.versions {
		options.Addrs = append(options.Addrs, tun.AddrPair{Addr: prefix(own[i]), Peer: prefix(gatewayAddresses[i])})
	}
	err = n.inside.do(func() (err error) {
		link, err = tun.Pair(options)
		return err
	})
	return link, err
}

func (n *privateNetwork) connect() error {
	if err := n.inside.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}); err != nil {
		return fmt.Errorf("setting the command's loopback up: %w", err)
	}
	// Most systems let users ping this way, and a new namespace does not inherit that.
	_ = n.inside.sysctl("ipv4/ping_group_range", fmt.Sprint(n.gid, n.gid))
	if n.host != nil {
		if err := addRoutes(n.inside.Handle, linkName, n.host.addresses); err != nil {
			return fmt.Errorf("adding the command's route to the host: %w", err)
		}
	}
	n.forwarder.inside, n.forwarder.gateway, n.forwarder.log = n.inside, n.gateway, n.log
	for _, port := range n.ports {
		if err := n.forwarder.forward(port, n.versions); err != nil {
			return fmt.Errorf("--forward %d: %w", port, err)
		}
	}
	return nil
}

func (n *privateNetwork) enter(*syscall.SysProcAttr) error { return netns.Set(n.inside.file) }

// variables removes those of an exec around this one, whose host is out of reach.
func (n *privateNetwork) variables() map[string]string {
	var addresses [2]string
	if n.host != nil {
		for i, addr := range n.host.addresses {
			addresses[i] = addr.String()
		}
	}
	return map[string]string{"SLUICE_HOST": addresses[0], "SLUICE_HOST6": addresses[1]}
}

func (n *privateNetwork) unsent(api.Status) int64 {
	sending, receiving := n.inside.tcpQueues()
	_, arrived := n.gateway.tcpQueues()
	return sending + receiving + arrived + n.forwarder.uploading.Load()
}

func (n *privateNetwork) reach() string {
	var places []string
	for _, port := range n.ports {
		places = append(places, fmt.Sprint("localhost:", port))
	}
	if n.host != nil {
		places = append(places, "the host at $SLUICE_HOST")
	}
	if len(n.ports) == 0 {
		places = append(places, "the ports that --forward names")
	}
	return "the link leads only to " + strings.Join(places, " and ") + `; see "sluice exec --help"`
}

func (n *privateNetwork) close() error {
	if n.host == nil {
		return nil
	}
	return n.host.close()
}
