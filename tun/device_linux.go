package tun

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"sluice/tun/internal/netdev"
	"sluice/tun/internal/setup"
)

// ringPackets is how many packets wait for a reader before the kernel drops:
// about 50 ms of full packets at 1 Gbit/s, enough to sit out a busy scheduler.
const ringPackets = 4096

// device is a TUN or TAP device of ours. It can be created again after someone
// deletes it, and keeps the number of its descriptor.
type device struct {
	ns      *netdev.Namespace
	name    string
	framing framing
	ring    int                      // its length, in packets
	prepare func(netlink.Link) error // the owner's settings, made before the device goes up
	hasLeft func() bool              // unless it is nil, says whether the index may now be another's

	fd           int
	index        int           // 0 while there is no device
	drops        atomic.Uint64 // at the last look, with the earlier ones
	lookedAt     time.Time
	earlierDrops uint64 // of the devices that this one replaced
}

// open creates the device for the first time.
func (d *device) open(undo *setup.Undo) (err error) {
	if d.fd, err = d.create(); err != nil {
		return err
	}
	undo.Add(d.close)
	return nil
}

// close deletes the device rather than leave that to its last descriptor,
// which a child process holds between fork and exec.
func (d *device) close() error {
	if link, _ := d.look(); link != nil {
		_ = d.ns.LinkDel(link) // closing does the same, at worst a moment later
	}
	return unix.Close(d.fd)
}

func (d *device) create() (fd int, err error) {
	fd = -1
	err = d.ns.Within(func() error {
		if fd, err = openQueue(d.name, d.framing); err != nil {
			return err
		}
		if err := d.configure(); err != nil {
			return fmt.Errorf("setting up %s: %w", d.name, err)
		}
		return nil
	})
	if err != nil && fd >= 0 {
		_ = unix.Close(fd)
	}
	return fd, err
}

func (d *device) configure() error {
	link, err := d.ns.LinkByName(d.name)
	if err != nil {
		return err
	}
	if err := d.ns.LinkSetTxQLen(link, d.ring); err != nil {
		return err
	}
	// The ring never pushes back, so a qdisc before it would only cost time.
	root := netlink.QdiscAttrs{LinkIndex: link.Attrs().Index, Parent: netlink.HANDLE_ROOT}
	if err := d.ns.QdiscReplace(&netlink.GenericQdisc{QdiscAttrs: root, QdiscType: "noqueue"}); err != nil {
		return err
	}
	if err := d.prepare(link); err != nil {
		return err
	}
	if err := d.ns.LinkSetUp(link); err != nil {
		return err
	}
	d.index = link.Attrs().Index
	return nil
}

// look returns the device as the kernel has it, or nil if it is gone.
func (d *device) look() (netlink.Link, error) {
	if d.index == 0 || d.hasLeft != nil && d.hasLeft() {
		return nil, nil
	}
	d.lookedAt = time.Now()
	link, err := d.ns.LinkByIndex(d.index)
	if netdev.IsGone(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("looking at %s: %w", d.name, err)
	}
	if counters := link.Attrs().Statistics; counters != nil {
		d.drops.Store(max(d.drops.Load(), d.earlierDrops+counters.TxDropped))
	}
	return link, nil
}

// replace creates the device again after it has gone.
func (d *device) replace() error {
	d.index, d.earlierDrops = 0, d.drops.Load()
	// A dead queue is always ready with an error. An unconnected socket is never
	// ready, so the reader sleeps even if there can be no new device.
	idle, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("replacing %s: %w", d.name, err)
	}
	fd, err := d.create()
	if err != nil {
		_ = d.adopt(idle) // the reason to report is the first
		return err
	}
	_ = unix.Close(idle)
	return d.adopt(fd)
}

// adopt moves fd to the number that the port's user knows.
func (d *device) adopt(fd int) error {
	defer func() { _ = unix.Close(fd) }()
	return unix.Dup3(fd, d.fd, unix.O_CLOEXEC)
}
