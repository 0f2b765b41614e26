package replay

import (
	"fmt"
	"math"
	"time"

	"sluice/policy"
	"sluice/shaper"
)

// Lane is one policy's engine, and the record of what it did.
type Lane struct {
	Policy        *policy.Policy
	Total         Tally
	Classes       []*Tally // as in Policy.Classes; nil for a class that took no packet
	PeakBacklog   int64    // bytes
	LastDeparture time.Duration

	// Only if Options.Detail was set.
	Series *Series
	Flows  *Flows

	engine       *shaper.Shaper
	wake         time.Duration
	backlogBytes int64

	smallestBurst        []int64 // in bytes, of the meters on each class's way
	oversize, worstBytes int64   // packets that cost more than that, and the dearest of them
}

func newLane(p *policy.Policy) *Lane {
	l := &Lane{
		Policy: p, Classes: make([]*Tally, len(p.Classes)), smallestBurst: make([]int64, len(p.Classes)),
		engine: shaper.New(p, shaper.Options{}), wake: shaper.Never,
	}
	for i, class := range p.Classes {
		burst := int64(math.MaxInt64)
		if class.Parent >= 0 && !class.Exempt {
			burst = l.smallestBurst[class.Parent]
		}
		if meter := class.Meter; !meter.Rate.IsZero() && !meter.Rate.Packets {
			burst = min(burst, meter.Burst)
		}
		l.smallestBurst[i] = burst
	}
	return l
}

func (l *Lane) keepDetail(bins int) {
	l.Series, l.Flows = newSeries(l.Policy, l.engine, bins), newFlows(maxFlows)
}

func (l *Lane) watchUntil(now time.Duration) {
	if l.Series != nil {
		l.Series.watchRefill(now)
	}
}

func (l *Lane) offer(a *Arrival, id ticket) {
	if !a.Header.Bypass {
		cost := int64(l.Policy.Overhead.Cost(a.Header.Length))
		l.backlogBytes += cost
		if l.Series != nil {
			l.Series.arrive(a.At, cost)
		}
	}
	p := l.engine.NewPacket(len(a.Data))
	copy(p.Data, a.Data)
	p.Framing, p.WireLength, p.ID = a.Framing, a.WireLength, uint64(id)
	l.engine.Offer(a.At, p)
}

// next counts and returns a packet whose fate is settled by now, or returns nil.
func (l *Lane) next(now time.Duration) *shaper.Packet {
	p, wake := l.engine.Next(now)
	switch {
	case p == nil:
		l.wake, l.PeakBacklog = wake, max(l.PeakBacklog, l.backlogBytes)
		if l.Series != nil {
			l.Series.settle(now, l.backlogBytes)
		}
	case p.Verdict == shaper.Bypassed:
		l.Total.add(p)
	default:
		l.count(p)
	}
	return p
}

func (l *Lane) count(p *shaper.Packet) {
	cost := int64(p.Cost)
	l.backlogBytes -= cost
	if l.Classes[p.Class] == nil {
		l.Classes[p.Class] = new(Tally)
	}
	l.Classes[p.Class].add(p)
	if p.Verdict != shaper.Dropped {
		l.LastDeparture = p.Departure
	}
	if cost > l.smallestBurst[p.Class] {
		l.oversize, l.worstBytes = l.oversize+1, max(l.worstBytes, cost)
	}
	if l.Series != nil {
		l.Series.depart(p)
		l.Flows.add(p)
	}
}

func (l *Lane) sumClasses() {
	for _, class := range l.Classes {
		if class != nil {
			l.Total.Merge(class)
		}
	}
}

func (l *Lane) warnings(view View) []string {
	if l.oversize == 0 {
		return nil
	}
	advice := "raise --burst or, if they are offloaded TCP super-packets, cut them with --mtu 1500"
	switch {
	case l.worstBytes <= int64(l.Policy.Overhead.Cost(l.Policy.MTU)):
		advice = "raise --burst"
	case view.MTU > 0:
		advice = fmt.Sprintf("--mtu %d cuts only TCP packets whose headers were captured, so raise --burst", view.MTU)
	}
	return []string{fmt.Sprintf("%v: %s larger than the burst (up to %d bytes) and never in profile; %s",
		l.Policy.Direction, packetsAre(l.oversize), l.worstBytes, advice)}
}
