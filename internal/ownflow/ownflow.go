// Package ownflow lists the flows of this process's own sockets, which no link shapes.
//
// A flow is named by both addresses and both ports, so no other program or host can pass for one.
package ownflow

import (
	"maps"
	"net/netip"
	"sync"
	"sync/atomic"

	"sluice/internal/packet"
)

// Flow is one socket's traffic in both directions.
type Flow struct {
	Proto     uint8
	Near, Far netip.AddrPort // for ICMP, the ports are the identifier and the IP length
}

// IsProbe reports whether the flow is of ICMP.
func (f Flow) IsProbe() bool { return f.Proto != packet.ProtoTCP && f.Proto != packet.ProtoUDP }

var (
	listed atomic.Pointer[map[Flow]bool] // replaced whole, so that a packet loop needs no lock

	mu       sync.Mutex
	watchers = map[*func(Flow, bool)]bool{}
)

func init() { listed.Store(&map[Flow]bool{}) }

// Add lists a flow until remove is called.
func Add(f Flow) (remove func()) {
	f.Near, f.Far = plain(f.Near), plain(f.Far)
	set(f, true)
	return sync.OnceFunc(func() { set(f, false) })
}

func plain(a netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(a.Addr().Unmap().WithZone(""), a.Port())
}

func set(f Flow, present bool) {
	mu.Lock()
	defer mu.Unlock()
	next := maps.Clone(*listed.Load())
	if next[f] = true; !present {
		delete(next, f)
	}
	listed.Store(&next)
	for report := range watchers {
		(*report)(f, present)
	}
}

// Watch reports each flow that is listed, and then each that comes or goes, until stop is called.
func Watch(report func(f Flow, present bool)) (stop func()) {
	mu.Lock()
	defer mu.Unlock()
	watchers[&report] = true
	for f := range *listed.Load() {
		report(f, true)
	}
	return func() {
		mu.Lock()
		defer mu.Unlock()
		delete(watchers, &report)
	}
}

// Find returns the listed flow of a frame that leaves or arrives. It does not allocate or wait.
func Find(frame []byte, framing packet.Framing, leaving bool) (f Flow, found bool) {
	flows := *listed.Load()
	if len(flows) == 0 {
		return f, false
	}
	var h packet.Header
	h.Parse(frame, framing, 0)
	near, far, nearPort, farPort := h.Src(frame), h.Dst(frame), h.SrcPort, h.DstPort
	if !leaving {
		near, far, nearPort, farPort = far, near, farPort, nearPort
	}
	if message := h.ICMP(frame); message != nil {
		nearPort, farPort = message.Identifier(), uint16(h.Length)
	}
	f = Flow{h.Proto, netip.AddrPortFrom(near, nearPort), netip.AddrPortFrom(far, farPort)}
	return f, flows[f]
}
