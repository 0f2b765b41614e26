package dissect

import (
	"hash/maphash"

	"sluice/internal/offline/pcap"
	"sluice/internal/packet"
)

const (
	macBytes      = 12
	ethernetBytes = 14
)

// Decapsulator strips the outer headers of mirrored and tunnelled packets. The zero value is ready.
//
// A mirror's packets are often too long for its own path, and come in fragments.
// The first then stands for the whole, like a packet that a snaplen has cut.
type Decapsulator struct {
	opened map[uint64]struct{} // recent packets whose first fragment was stripped
	older  map[uint64]struct{}
}

// Outcome is what Strip did.
type Outcome uint8

// The outcomes.
const (
	NoTunnel      Outcome = iota
	Stripped              // the packet is now the inner one
	LaterFragment         // it is the rest of one that has been stripped, and must not be charged again
)

// Strip makes p the frame that it carries. The header is that of its payload. Bare IP inside Ethernet
// keeps the outer MAC addresses, which are written into p's Data, so that the link type stays the same.
func (d *Decapsulator) Strip(p *pcap.Packet, payload Payload, h *packet.Header) Outcome {
	if h.Version == 0 {
		return NoTunnel
	}
	outer := p.Data[payload.Offset:]
	var key uint64
	if h.Fragment {
		id, first := h.FragmentOf(outer)
		if key = maphash.Bytes(fragmentSeed, h.Addresses(outer)) ^ uint64(id)<<8 ^ uint64(h.Proto); !first {
			return d.outcomeOf(key)
		}
	}
	carried := h.AfterIP(outer)
	found := findInner(h, carried)
	end := payload.Offset + h.LinkBytes() + h.Length // before any padding or checksum
	start := len(p.Data) - len(carried) + found.offset
	if !found.found || start >= min(end, len(p.Data)) {
		return NoTunnel
	}
	if h.Fragment {
		d.remember(key)
	}
	if found.etherType != 0 && (p.Link == pcap.LinkEthernet || found.etherType == etherMPLS) {
		// An IP header lies before it, so there is room.
		start, found.link = start-ethernetBytes, pcap.LinkEthernet
		if payload.Framing == packet.Ethernet {
			copy(p.Data[start:], outer[:macBytes])
		} else {
			clear(p.Data[start:][:macBytes])
		}
		be.PutUint16(p.Data[start+macBytes:], found.etherType)
	}
	p.Data, p.WireLength = p.Data[start:min(end, len(p.Data))], end-start
	p.Link, p.FCSBytes = found.link, 0
	return Stripped
}

var fragmentSeed = maphash.MakeSeed()

func (d *Decapsulator) remember(key uint64) {
	const generation = 4096
	if d.opened == nil {
		d.opened, d.older = map[uint64]struct{}{}, map[uint64]struct{}{}
	} else if len(d.opened) == generation {
		d.opened, d.older = d.older, d.opened
		clear(d.opened)
	}
	d.opened[key] = struct{}{}
}

func (d *Decapsulator) outcomeOf(key uint64) Outcome {
	_, recent := d.opened[key]
	if _, old := d.older[key]; recent || old {
		return LaterFragment
	}
	return NoTunnel
}
