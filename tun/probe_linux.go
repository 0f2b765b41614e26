package tun

import (
	"cmp"
	"fmt"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"sluice/tun/internal/netdev"
	"sluice/tun/internal/setup"
	"sluice/tun/internal/steer"
)

// Finding is what Probe learnt about one requirement.
type Finding struct {
	Name string // "privileges", "tun", "offload", "ebpf", "steering", "user", "cgroup", "ctmark", "nat" or "fast_path"

	// Err is nil if the requirement is met, and otherwise one line that says
	// what to do. What could not be tried bears the error that prevented it.
	Err error
}

// Probe tries each thing that Attach needs. Pair needs only "privileges" and
// "tun"; "offload" and "fast_path" are optional, and so are the four [Extras].
// It touches no existing interface: whatever needs one is tried on a device of
// its own, gone when it returns.
func Probe() []Finding {
	var undo setup.Undo
	defer func() { _ = undo.Run() }()

	privileges := netdev.CheckNetAdmin()
	name := fmt.Sprintf("slp-%d", os.Getpid())
	device := probeDevice(name, framing{}, privileges)
	offload := device
	if device == nil {
		offload = probeDevice(name, framing{virtio: true}, nil)
	}
	programs, fastPath := steer.Probe(loneSize)
	steering := cmp.Or(device, programs)
	var link *Link
	if steering == nil {
		link, steering = probeSteering(name, &undo)
	}
	gather := func(want Extras) error {
		if steering != nil {
			return steering
		}
		return cmp.Or(link.Port(Egress).Gather(want), link.Port(Ingress).Gather(want))
	}
	return []Finding{
		{"privileges", privileges}, {"tun", device}, {"offload", offload}, {"ebpf", programs}, {"steering", steering},
		{"user", gather(Extras{User: true})}, {"cgroup", gather(Extras{Cgroup: true})},
		{"ctmark", gather(Extras{Ctmark: true})}, {"nat", gather(Extras{NAT: true})}, {"fast_path", fastPath},
	}
}

func probeDevice(name string, f framing, privileges error) error {
	driver, err := openDriver()
	if err != nil {
		return err
	}
	_ = unix.Close(driver)
	if privileges != nil {
		return privileges
	}
	fd, err := openQueue(name, f)
	if err != nil {
		return err
	}
	return unix.Close(fd)
}

func probeSteering(name string, undo *setup.Undo) (*Link, error) {
	ns, err := netdev.OpenNamespace(netdev.OwnNamespace, func(int) {}, undo)
	if err != nil {
		return nil, err
	}
	stand := &device{ns: ns, name: name, ring: ringPackets, prepare: func(link netlink.Link) error { return ns.LinkSetMTU(link, deviceMTU) }}
	if err := stand.open(undo); err != nil {
		return nil, err
	}
	link, err := Attach(name, Options{Egress: true, Ingress: true})
	if err != nil {
		return nil, err
	}
	undo.Add(link.Close)
	return link, nil
}
