package steer

import (
	"fmt"

	"github.com/cilium/ebpf"
	bpflink "github.com/cilium/ebpf/link"

	"sluice/tun/internal/bpf"
)

// loadGate returns a program that runs steer for the sockets that the cgroup makes from now on.
func (p *Programs) loadGate() (*ebpf.Program, error) {
	var gate bpf.GateObjects
	if err := p.loadCompanion(bpf.LoadGate, &gate); err != nil {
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
