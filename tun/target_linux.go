package tun

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
)

// A target is a key of sluice_targets: one interface, for as long as it stays in the namespace.
// Indexes are used again, so the programs redirect only to these.

const deviceTarget = 0 // as in link.h

// newTarget returns a key that no earlier interface has had.
func (p *programs) newTarget(ns *namespace, index int) (uint32, error) {
	target := p.lastTarget.Add(1)
	return target, p.setTarget(ns, target, index)
}

func (p *programs) setTarget(ns *namespace, target uint32, index int) error {
	// The kernel looks for the index in the namespace of the thread that asks.
	if err := ns.within(func() error { return p.SluiceTargets.Put(target, uint32(index)) }); err != nil {
		return fmt.Errorf("noting the interface with index %d: %w", index, err)
	}
	return nil
}

func (p *programs) hasTarget(target uint32) bool {
	var index uint32
	return p.SluiceTargets.Lookup(target, &index) == nil
}

func (p *programs) removeTarget(target uint32) error {
	if err := p.SluiceTargets.Delete(target); err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
		return explainBPF(err)
	}
	return nil
}
