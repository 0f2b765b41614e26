package steer

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	bpflink "github.com/cilium/ebpf/link"

	"sluice/tun/internal/bpf"
	"sluice/tun/internal/netdev"
)

// loadGate returns a program that runs steer for the sockets that the cgroup makes from now on.
func (p *Programs) loadGate() (*ebpf.Program, error) {
	spec, err := bpf.LoadGate()
	if err != nil {
		return nil, err
	}
	if err := errors.Join(
		spec.Variables[bpf.GateVarIngress].Set(p.Direction == netdev.Ingress),
		spec.Variables[bpf.GateVarEthernet].Set(p.Ethernet),
	); err != nil {
		return nil, err
	}
	var gate bpf.GateObjects
	shared := map[string]*ebpf.Map{bpf.GateMapSluiceShared: p.SluiceShared, bpf.GateMapSluiceScratch: p.SluiceScratch}
	if err := spec.LoadAndAssign(&gate, &ebpf.CollectionOptions{MapReplacements: shared}); err != nil {
		return nil, bpf.Explain(err)
	}
	p.undo.Add(gate.Close)
	if err := gate.SluiceBehind.Put(uint32(0), p.SluiceSteer); err != nil {
		return nil, bpf.Explain(err)
	}
	for event, program := range map[ebpf.AttachType]*ebpf.Program{ebpf.AttachCGroupInetSockCreate: gate.SluiceTag, ebpf.AttachCGroupSockOps: gate.SluiceTagTcp} {
		tagging, err := bpflink.AttachCgroup(bpflink.CgroupOptions{Path: p.Cgroup, Attach: event, Program: program})
		if err != nil {
			return nil, fmt.Errorf("attaching to the cgroup %s: %w", p.Cgroup, err)
		}
		p.undo.Add(tagging.Close)
	}
	return gate.SluiceGate, nil
}
