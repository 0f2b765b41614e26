package shaper

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"

	"sluice/internal/packet"
	"sluice/policy"
)

func (s *Shaper) classify(p *Packet) *class {
	if s.policy.NAT {
		packet.SeeInside(&p.Context, s.policy.Direction == policy.Egress)
	}
	if len(s.classes) == 1 {
		p.Class, p.ClassID = 0, Root
		return s.classes[0]
	}
	h, t := &p.header, &s.traits
	t.Length = h.RuleLength()
	t.Src, t.Dst, t.SrcPort, t.DstPort = h.Src(p.Data), h.Dst(p.Data), policy.NoPort, policy.NoPort
	t.VLAN, t.Proto, t.DSCP = int(h.VLAN), h.Proto, policy.DSCP(h.DSCP)
	if h.KnowsPorts() {
		t.SrcPort, t.DstPort = int(h.SrcPort), int(h.DstPort)
	}
	if s.policy.ContextKeys() != nil {
		s.policy.AddContext(t, h, p.Data, p.Framing, &p.Context)
	}
	p.Class = s.policy.Classify(t)
	c := s.classes[p.Class]
	p.ClassID = c.id
	return c
}

// Flows and addresses are known by 64-bit hashes. The salts keep a sender from
// choosing collisions; no result depends on them, since each key has its own entry.
var (
	pathSeed = maphash.MakeSeed()
	salts    = [3]uint64{rand.Uint64(), rand.Uint64(), rand.Uint64() | 1}
)

func mix(a, b uint64) uint64 {
	high, low := bits.Mul64(a^salts[0], b^salts[1])
	return high ^ low
}

// addressKeys returns hashes of the packet's source and destination.
func (p *Packet) addressKeys() (src, dst uint64) {
	le := binary.LittleEndian
	both := p.header.Addresses(p.Data)
	if p.Context.Has(packet.InsideSrc | packet.InsideDst) {
		var room [32]byte
		from, to := packet.Endpoints(&p.Context, &p.header, p.Data)
		both, _ = from.Addr().AppendBinary(room[:0]) // it never fails
		both, _ = to.Addr().AppendBinary(both)
	}
	switch len(both) {
	case 8:
		// Multiplying by an odd number gives no two IPv4 addresses one key.
		return uint64(le.Uint32(both)) * salts[2], uint64(le.Uint32(both[4:])) * salts[2]
	case 32:
		return mix(le.Uint64(both), le.Uint64(both[8:])), mix(le.Uint64(both[16:]), le.Uint64(both[24:]))
	}
	return 0, 0
}

// eachKey returns the key of the address that has its own copy of the class's meter.
func (p *Packet) eachKey(c *class) uint64 {
	if c.asked.EachIPv4|c.asked.EachIPv6 == 0 {
		src, dst := p.addressKeys()
		return pickSide(c.each, src, dst)
	}
	prefix := p.address(c).As16()
	return mix(binary.LittleEndian.Uint64(prefix[:]), binary.LittleEndian.Uint64(prefix[8:]))
}

func pickSide(side policy.Side, src, dst uint64) uint64 {
	switch side {
	case policy.Source:
		return src
	case policy.Destination:
		return dst
	}
	return 0
}

// flowKeys returns the keys of the packet's flow and host in the leaf's fair queue.
func (n *node) flowKeys(p *Packet) (flow, host uint64) {
	src, dst := p.addressKeys()
	h := &p.header
	flow = mix(mix(src, dst), portsKey(h))
	if !h.HasPorts {
		flow = p.tunnelledFlowKey(flow)
	}
	return flow + n.key, mix(pickSide(n.class.fairness, src, dst), n.key)
}

// tunnelledFlowKey tells apart the flows inside a tunnel, as the kernel's fair queues do. Their host remains the tunnel's end.
func (p *Packet) tunnelledFlowKey(key uint64) uint64 {
	const deepest = 4
	h, data := p.header, p.Data
	for range deepest {
		inner, framing := h.Inner(data)
		if inner == nil {
			break
		}
		data = inner
		h.Parse(data, framing, 0)
		key = mix(key, maphash.Bytes(pathSeed, h.Addresses(data))+portsKey(&h))
	}
	return key
}

func portsKey(h *packet.Header) uint64 {
	return uint64(h.Proto)<<32 | uint64(h.SrcPort)<<16 | uint64(h.DstPort)
}
