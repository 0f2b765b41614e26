package tun

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const loopbackIndex = 1 // in every namespace

// PairOptions describes a test interface.
type PairOptions struct {
	Name string // of both ends

	// Addr is the address of the end here and Peer that of the other, both IPv4
	// or both IPv6. An end whose prefix lacks the other's address, as a /32
	// does, gets a route to just that address.
	Addr, Peer netip.Prefix

	// SecondAddr and SecondPeer, if given, are the same for the other version of IP.
	SecondAddr, SecondPeer netip.Prefix

	Netns   string // where the other end goes: a name from `ip netns`, or a path
	Offload bool   // as in Options

	// CreateNetns makes the namespace if none has that name. Close then deletes it.
	CreateNetns bool
}

// Pair creates a TUN device in the calling thread's network namespace and
// another in opts.Netns, joined only by the link's ports. Egress is from here
// to the peer. It also sets the loopback interface up there. It needs no eBPF
// and works inside a user namespace.
//
// Its errors are as those of Attach.
func Pair(opts PairOptions) (*Link, error) {
	l := newLink(new(sync.Mutex))
	if err := l.pair(opts); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func (l *Link) pair(opts PairOptions) error {
	if err := opts.check(); err != nil {
		return err
	}
	if err := checkNetAdmin(); err != nil {
		return err
	}
	here, err := openNamespace(ownNamespace, l.announce, &l.undo)
	if err != nil {
		return err
	}
	if opts.createsNetns() {
		if err := addNamespace(opts.Netns, &l.undo); err != nil {
			return refuse(err, "cannot create the network namespace %s (%v); run as root (sudo), or name one that exists", opts.Netns, err)
		}
	}
	there, err := openNamespace(opts.netnsPath(), l.announce, &l.undo)
	if err != nil {
		return err
	}
	if here.file.Equal(there.file) {
		return refuse(fs.ErrInvalid, "%q is this network namespace, so packets would bypass the pair; name another", opts.Netns)
	}

	addrs, peers := [2]netip.Prefix{opts.Addr, opts.SecondAddr}, [2]netip.Prefix{opts.Peer, opts.SecondPeer}
	near, far := pairEnd(here, opts, addrs, peers), pairEnd(there, opts, peers, addrs)
	for _, end := range []*device{near, far} {
		if err := end.open(&l.undo); errors.Is(err, errNameTaken) {
			return refuse(fs.ErrExist, "an interface named %s already exists here or in %s; choose another name, or stop the sluice that is running on it",
				opts.Name, opts.Netns)
		} else if err != nil {
			return err
		}
	}
	if err := there.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex}}); err != nil {
		return fmt.Errorf("setting lo up in %s: %w", opts.Netns, err)
	}
	l.ports[Egress] = &Port{ReadFD: near.fd, writeFD: far.fd, Virtio: opts.Offload, link: l, source: near}
	l.ports[Ingress] = &Port{ReadFD: far.fd, writeFD: near.fd, Virtio: opts.Offload, link: l, source: far}
	l.repair = func() (int, error) {
		nearMTU, nearErr := repairPairEnd(near, "here")
		farMTU, farErr := repairPairEnd(far, "in "+opts.Netns)
		if nearErr != nil {
			return max(nearMTU, farMTU), nearErr
		}
		return max(nearMTU, farMTU), farErr
	}
	if state, _ := l.look(); !state.Shaping {
		return errors.New(state.Reason)
	}
	return nil
}

func (o PairOptions) check() error {
	if err := checkName(o.Name); err != nil {
		return err
	}
	hasSecond := o.SecondAddr.IsValid() || o.SecondPeer.IsValid()
	if !canPair(o.Addr, o.Peer) || hasSecond && !canPair(o.SecondAddr, o.SecondPeer) {
		return refuse(fs.ErrInvalid, "a pair needs two different addresses, both IPv4 or both IPv6, such as 192.0.2.1 and 192.0.2.2")
	}
	if hasSecond && o.Addr.Addr().Is4() == o.SecondAddr.Addr().Is4() {
		return refuse(fs.ErrInvalid, "each end of a pair takes one IPv4 and one IPv6 address at most")
	}
	if _, err := os.Stat(o.netnsPath()); o.Netns == "" || errors.Is(err, fs.ErrNotExist) && !o.createsNetns() {
		return refuse(fs.ErrInvalid, "no network namespace %q; create it with `ip netns add`", o.Netns)
	}
	return nil
}

func canPair(addr, peer netip.Prefix) bool {
	return addr.IsValid() && peer.IsValid() && addr.Addr().Is4() == peer.Addr().Is4() && addr.Addr() != peer.Addr()
}

func (o PairOptions) createsNetns() bool { return o.CreateNetns && !strings.Contains(o.Netns, "/") }

func (o PairOptions) netnsPath() string {
	if strings.Contains(o.Netns, "/") {
		return o.Netns
	}
	return filepath.Join(namedNamespaces, o.Netns)
}

func pairEnd(ns *namespace, opts PairOptions, own, other [2]netip.Prefix) *device {
	return &device{ns: ns, name: opts.Name, framing: framing{virtio: opts.Offload}, prepare: func(link netlink.Link) error {
		if err := ns.LinkSetAlias(link, aliasPrefix+"test interface"); err != nil {
			return err
		}
		// With no link-local address the device solicits no routers, and so
		// carries only the user's traffic. A kernel without IPv6 refuses, and is as quiet.
		const generateNone = 1
		if err := ns.LinkSetIP6AddrGenMode(link, generateNone); err != nil && !errors.Is(err, unix.EAFNOSUPPORT) {
			return err
		}
		// The kernel routes to an IPv6 peer only if the device is up when it gets the address.
		if err := ns.LinkSetUp(link); err != nil {
			return err
		}
		for i := range own {
			if !own[i].IsValid() {
				continue
			}
			if err := ns.AddrAdd(link, endAddress(own[i], other[i])); err != nil {
				return fmt.Errorf("adding the address %v: %w", own[i], err)
			}
		}
		return nil
	}}
}

func endAddress(own, other netip.Prefix) *netlink.Addr {
	address := &netlink.Addr{IPNet: ipNet(own.Addr(), own.Bits()), Flags: unix.IFA_F_NODAD}
	if !own.Contains(other.Addr()) {
		full := own.Addr().BitLen()
		address.IPNet, address.Peer = ipNet(own.Addr(), full), ipNet(other.Addr(), full)
	}
	return address
}

func ipNet(addr netip.Addr, bits int) *net.IPNet {
	return &net.IPNet{IP: addr.AsSlice(), Mask: net.CIDRMask(bits, addr.BitLen())}
}

// repairPairEnd replaces an end that was deleted. One that was set down stays so:
// it is the user's interface, and a test may want it down.
func repairPairEnd(end *device, where string) (mtu int, err error) {
	link, err := end.look()
	switch {
	case err != nil:
		return 0, err
	case link == nil:
		return 0, end.replace()
	case !isUp(link):
		return link.Attrs().MTU, fmt.Errorf("%s is down %s", end.name, where)
	}
	return link.Attrs().MTU, nil
}
