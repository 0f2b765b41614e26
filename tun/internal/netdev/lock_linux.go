package netdev

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"sluice/tun/internal/setup"
)

// Two shapers on one hook would pass each packet back and forth for ever, so an interface has a lock.
// A device named after the interface, such as sle-eth0, is one. A link without such a device binds an
// abstract socket, which likewise belongs to the namespace and ends with the process. Any user can
// bind that address, so it counts only while another group's device exists.

// Claim makes the group with that id the only shaper of link, and removes what a killed one left there.
// own names the devices that the group has made for it. Each shaper takes its lock before
// it looks for the others', so two that start together cannot both succeed.
func (ns *Namespace) Claim(link netlink.Link, id string, own []string, undo *setup.Undo) (err error) {
	dev := link.Attrs().Name
	others := slices.DeleteFunc([]string{DeviceName(dev, Egress), DeviceName(dev, Ingress)}, func(name string) bool { return slices.Contains(own, name) })
	var held bool
	if len(others) < 2 { // one of our devices is the lock
		held = ns.IsLocked(dev)
	} else if held, err = ns.lock(dev, undo); err != nil {
		return fmt.Errorf("locking %s: %w", dev, err)
	}
	if held {
		links, err := ns.Links()
		if err != nil {
			return fmt.Errorf("listing interfaces: %w", err)
		}
		if HasOtherGroup(links, id) {
			return alreadyRunning(dev)
		}
	}
	for _, name := range others {
		if err := ns.CheckFree(name, dev); err != nil {
			return err
		}
	}
	return ns.SweepFilters(link, Egress, Ingress)
}

func alreadyRunning(dev string) error {
	return setup.Refuse(fs.ErrExist, "another sluice is already running on %s; change it with `sluice set`, or stop it first", dev)
}

// CheckFree refuses to shape dev if an interface has that name, and says who holds it.
func (ns *Namespace) CheckFree(name, dev string) error {
	link, err := ns.LinkByName(name)
	if IsGone(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("looking for %s: %w", name, err)
	}
	if device, ok := link.(*netlink.Tuntap); ok && device.NonPersist {
		return alreadyRunning(dev)
	}
	return setup.Refuse(fs.ErrExist, "the name %s, which is needed to shape %s, is taken; rename or delete that interface", name, dev)
}

func lockAddress(dev string) *unix.SockaddrUnix { return &unix.SockaddrUnix{Name: "@sluice/" + dev} }

func (ns *Namespace) lockSocket() (fd int, err error) {
	err = ns.Within(func() error {
		fd, err = unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
		return err
	})
	return fd, err
}

// lock reports whether someone else has the address.
func (ns *Namespace) lock(dev string, undo *setup.Undo) (held bool, err error) {
	fd, err := ns.lockSocket()
	if err != nil {
		return false, err
	}
	undo.Add(func() error { return unix.Close(fd) })
	if err = unix.Bind(fd, lockAddress(dev)); errors.Is(err, unix.EADDRINUSE) {
		return true, nil
	}
	return false, err
}

// IsLocked reports whether someone holds dev's socket. It returns false if this process may not open Unix sockets.
func (ns *Namespace) IsLocked(dev string) bool {
	fd, err := ns.lockSocket()
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(fd) }()
	return unix.Connect(fd, lockAddress(dev)) == nil
}

// HasOtherGroup reports whether one of the links is a device of another group.
func HasOtherGroup(links []netlink.Link, ownID string) bool {
	return slices.ContainsFunc(links, func(link netlink.Link) bool {
		prefix, id, _ := strings.Cut(link.Attrs().Name, groupSeparator)
		return (prefix == "sle" || prefix == "sli") && id != "" && strings.TrimSuffix(id, bareIPSuffix) != ownID
	})
}
