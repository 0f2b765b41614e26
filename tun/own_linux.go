package tun

import (
	"sluice/internal/exempt"
	"sluice/internal/ownflow"
	"sluice/tun/internal/bpf"
)

// followOwnFlows keeps the programs' list of this process's own flows up to date.
func (p *programs) followOwnFlows(undo *undoList) {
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
	undo.add(func() error { stop(); return nil })
}

// isOwn does for a pair, which has no programs, what own.h does.
func (p *Port) isOwn(frame []byte) bool {
	f, found := ownflow.Find(frame, p.Framing(), p == p.link.ports[Egress])
	return found && (f.IsProbe() || p.exemptsConnections.Load())
}
