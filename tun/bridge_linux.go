package tun

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/vishvananda/netlink"

	"sluice/tun/internal/netdev"
	"sluice/tun/internal/steer"
)

// bridgePorts runs a bridge's steering on its ports too, while br_netfilter is
// loaded. sluice_steer gives the reason. On egress it only tells the program the ports.
type bridgePorts struct {
	*redirect
	entry   *steer.Link
	leftOut bool                // a port has a shaper of its own
	ports   map[int]*bridgePort // by interface index
}

type bridgePort struct {
	netdev.AttachPoint
	target uint32
}

func needsPortSteering(link netlink.Link) bool {
	if link == nil || link.Type() != "bridge" {
		return false
	}
	_, err := os.Stat("/proc/sys/net/bridge")
	return err == nil
}

// repair follows the ports of link, which may be nil or no bridge.
func (b *bridgePorts) repair(link netlink.Link) (first error) {
	if !needsPortSteering(link) {
		return b.close()
	}
	ports, err := b.list(link)
	if err != nil {
		return err
	}
	if len(ports) > 0 { // a bridge without ports may have no address
		b.entry.SetBridgeAddress(link.Attrs().HardwareAddr)
	}
	for index, port := range b.ports {
		if ports[index] == nil || !b.programs.HasTarget(port.target) {
			first = cmp.Or(first, b.remove(index))
		}
	}
	for _, port := range ports {
		if err := b.add(port); !netdev.IsGone(err) {
			first = cmp.Or(first, err)
		}
	}
	return first
}

func (b *bridgePorts) list(bridge netlink.Link) (map[int]netlink.Link, error) {
	links, err := b.group.ns.Links()
	if err != nil {
		return nil, fmt.Errorf("listing the ports of %s: %w", bridge.Attrs().Name, err)
	}
	names := map[string]bool{}
	for _, link := range links {
		names[link.Attrs().Name] = true
	}
	ports, rivals := map[int]netlink.Link{}, netdev.HasOtherGroup(links, b.group.id)
	b.leftOut = false
	for _, link := range links {
		port := link.Attrs()
		if port.MasterIndex != bridge.Attrs().Index {
			continue
		}
		// Without TCX there is room for only one daemon's filter, and the port's own comes first.
		if b.programs.Direction == Ingress && (names[netdev.DeviceName(port.Name, Ingress)] || b.steerings[port.Index] != nil || rivals && b.group.ns.IsLocked(port.Name)) {
			b.leftOut = true
		} else {
			ports[port.Index] = link
		}
	}
	return ports, nil
}

func (b *bridgePorts) add(port netlink.Link) error {
	index := port.Attrs().Index
	if b.ports[index] == nil {
		if err := b.releasePort(index); err != nil { // it may have come from another bridge
			return err
		}
		target, err := b.entry.AddBridgePort(b.group.ns, index)
		if err != nil {
			return err
		}
		b.ports[index] = &bridgePort{netdev.AttachPoint{Direction: Ingress, Program: b.programs.SluiceSteer}, target}
	}
	if b.programs.Direction == Egress || b.ports[index].Attached(port) {
		return nil
	}
	if err := b.group.ns.SweepFilters(port, Ingress); err != nil {
		return err
	}
	return b.ports[index].Attach(b.group.place, b.group.ns, port)
}

func (b *bridgePorts) remove(index int) error {
	port := b.ports[index]
	delete(b.ports, index)
	err := port.Detach()
	if netdev.IsGone(err) {
		err = nil
	}
	return errors.Join(err, b.entry.RemoveBridgePort(index, port.target))
}

func (b *bridgePorts) close() (first error) {
	for index := range b.ports {
		first = cmp.Or(first, b.remove(index))
	}
	b.leftOut = false
	b.entry.SetBridgeAddress(nil)
	return first
}
