package replay

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"sluice/internal/packet"
	"sluice/shaper"
)

const maxFlows = 32768

// Flows counts the busiest flows in bounded memory. When the table is full it
// forgets the lighter half, so a flow that returns is counted only from then on.
type Flows struct {
	Forgot bool // some flows were forgotten

	flows    []Flow
	index    map[FlowKey]int
	capacity int
}

// FlowKey names a flow.
type FlowKey struct {
	Src, Dst netip.AddrPort
	Proto    uint8
	HasPorts bool
}

// Flow sums up the fates of one flow's packets.
type Flow struct {
	FlowKey
	Class    int // of its first packet, as an index in the policy's Classes
	Packets  Counts
	Bytes    int64 // offered
	MaxDelay time.Duration

	delaySum float64
}

// MeanDelay returns the mean delay of the packets that left.
func (f *Flow) MeanDelay() time.Duration {
	return time.Duration(f.delaySum / float64(max(f.Packets.Sent+f.Packets.Marked, 1)))
}

func newFlows(capacity int) *Flows { return &Flows{index: map[FlowKey]int{}, capacity: capacity} }

func (f *Flows) add(p *shaper.Packet, class int) {
	var h packet.Header
	h.Parse(p.Data, p.Framing, p.WireLength)
	src, dst := p.Context.Endpoints(&h, p.Data)
	key := FlowKey{src, dst, h.Proto, h.HasPorts}
	i, known := f.index[key]
	if !known {
		if len(f.flows) == f.capacity {
			f.flows, f.Forgot = f.Busiest()[:f.capacity/2], true
			clear(f.index)
			for i := range f.flows {
				f.index[f.flows[i].FlowKey] = i
			}
		}
		i = len(f.flows)
		f.index[key], f.flows = i, append(f.flows, Flow{FlowKey: key, Class: class})
	}
	flow := &f.flows[i]
	flow.Packets.add(p.Verdict, 1)
	flow.Bytes += int64(p.Cost)
	if p.Verdict != shaper.Dropped {
		delay := queueDelay(p)
		flow.MaxDelay, flow.delaySum = max(flow.MaxDelay, delay), flow.delaySum+float64(delay)
	}
}

// Busiest returns the flows, those that offered most bytes first.
func (f *Flows) Busiest() []Flow {
	// Sorting positions moves far less memory than sorting flows, and breaks ties the same way on every run.
	order := make([]int, len(f.flows))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(f.flows[b].Bytes, f.flows[a].Bytes), a-b) })
	sorted := make([]Flow, len(order))
	for rank, i := range order {
		sorted[rank] = f.flows[i]
	}
	return sorted
}
