package steer

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"

	"sluice/tun/internal/bpf"
	"sluice/tun/internal/netdev"
)

// A target is a key of sluice_targets: one interface, for as long as it stays in the namespace.
// Indexes are used again, so the programs redirect only to these.

const deviceTarget = 0 // as in link.h

// newTarget returns a key that no earlier interface has had.
func (p *Programs) newTarget(ns *netdev.Namespace, index int) (uint32, error) {
	target := p.lastTarget.Add(1)
	return target, p.setTarget(ns, target, index)
}

func (p *Programs) setTarget(ns *netdev.Namespace, target uint32, index int) error {
	// The kernel looks for the index in the namespace of the thread that asks.
	if err := ns.Within(func() error { return p.SluiceTargets.Put(target, uint32(index)) }); err != nil {
		return fmt.Errorf("noting the interface with index %d: %w", index, err)
	}
	return nil
}

// SetDevice names a new device of ours. The frames that its predecessor held are lost.
func (p *Programs) SetDevice(ns *netdev.Namespace, index int) error {
	if err := p.setTarget(ns, deviceTarget, index); err != nil {
		return err
	}
	p.emptyRing()
	return nil
}

// HasDevice reports whether the device is still in the namespace.
func (p *Programs) HasDevice() bool { return p.HasTarget(deviceTarget) }

// AddBridgePort has the programs treat an interface as a port of the link's bridge, and returns its target.
func (l *Link) AddBridgePort(ns *netdev.Namespace, index int) (uint32, error) {
	p := l.programs
	target, err := p.newTarget(ns, index)
	if err != nil {
		return 0, err
	}
	if err := p.SluicePorts.Put(uint32(index), bpf.SteerPort{Bridge: l.number, Target: target}); err != nil {
		return 0, errors.Join(bpf.Explain(err), p.removeTarget(target))
	}
	return target, nil
}

// RemoveBridgePort undoes AddBridgePort.
func (l *Link) RemoveBridgePort(index int, target uint32) error {
	return errors.Join(l.programs.SluicePorts.Delete(uint32(index)), l.programs.removeTarget(target))
}

// HasTarget reports whether a target's interface is still in the namespace.
func (p *Programs) HasTarget(target uint32) bool {
	var index uint32
	return p.SluiceTargets.Lookup(target, &index) == nil
}

func (p *Programs) removeTarget(target uint32) error {
	if err := p.SluiceTargets.Delete(target); err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
		return bpf.Explain(err)
	}
	return nil
}
