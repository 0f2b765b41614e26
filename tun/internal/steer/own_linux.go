package steer

import (
	"sluice/internal/exempt"
	"sluice/internal/ownflow"
	"sluice/tun/internal/bpf"
	"sluice/tun/internal/setup"
)

// followOwnFlows keeps the programs' list of this process's own flows up to date.
func (p *Programs) followOwnFlows(undo *setup.Undo) {
	stop := ownflow.Watch(func(f ownflow.Flow, present bool) {
		near, far := exempt.AddressValue(f.Near.Addr()), exempt.AddressValue(f.Far.Addr())
		key := bpf.SteerOwnFlow{
			Near: bpf.SteerValue{High: near.High, Low: near.Low}, Far: bpf.SteerValue{High: far.High, Low: far.Low},
			ProtoAndPorts: uint64(f.Proto)<<32 | uint64(f.Near.Port())<<16 | uint64(f.Far.Port()),
		}
		// A flow that does not fit is shaped like any other.
		if present {
			_ = p.SluiceOwn.Put(key, uint8(0))
		} else {
			_ = p.SluiceOwn.Delete(key)
		}
	})
	undo.Add(func() error { stop(); return nil })
}
