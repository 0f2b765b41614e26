package netdev

import (
	"fmt"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// surroundings is what the warnings depend on, besides the link.
type surroundings struct {
	ingress     bool
	shapedPorts bool // of the bridge, on ingress
	espOffload  bool
	release     string // of the kernel
}

// Warnings lists what steering cannot do on link on this host. ingress says that
// its ingress is steered, and shapedPorts that it is a bridge with ports that have their own shapers.
func Warnings(link netlink.Link, ingress, shapedPorts bool) []string {
	var name unix.Utsname
	_ = unix.Uname(&name) // it fails only for a bad address
	s := surroundings{
		ingress: ingress, shapedPorts: shapedPorts,
		espOffload: hasModule("esp4_offload") || hasModule("esp6_offload"),
		release:    unix.ByteSliceToString(name.Release[:]),
	}
	return s.warnings(link)
}

func hasModule(name string) bool {
	_, err := os.Stat("/sys/module/" + name)
	return err == nil
}

func (s surroundings) warnings(link netlink.Link) (lines []string) {
	warn := func(applies bool, format string) {
		if applies {
			lines = append(lines, fmt.Sprintf(format, link.Attrs().Name))
		}
	}
	var major, minor int
	_, _ = fmt.Sscanf(s.release, "%d.%d", &major, &minor) // an unreadable release counts as old
	before := func(wantMajor, wantMinor int) bool {
		return major < wantMajor || major == wantMajor && minor < wantMinor
	}

	warn(link.Type() == "bridge",
		"%s is a bridge: what passes from one of its ports to another is not shaped; to shape that, give a port as --dev")
	warn(s.shapedPorts,
		"br_netfilter is loaded and ports of %s are shaped too, so connections that are translated as they enter by those may break; shape the bridge or its ports, not both")
	warn(s.espOffload && s.ingress,
		"IPsec's receive offload is loaded, so what %s decrypts is not shaped; unload esp4_offload and esp6_offload, or shape the egress towards the inner hosts")
	warn(link.Attrs().EncapType == "ppp" && before(6, 6),
		"%s is a PPP link, whose packets are lost on a kernel that has had no update since September 2023; if none pass, update it, or shape the interface beneath")
	warn(link.Attrs().EncapType == "gre" && s.ingress && before(5, 14),
		"%s is a GRE link, where a kernel before 5.14 shows the outer header to exempt rules, owners and the fast path; update it, or use none of those and --fast-path off")
	return lines
}
