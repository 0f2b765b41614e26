package shaper

import (
	"time"

	"sluice/queue"
)

// Stats describes a class, together with all below it. Packets count as the
// segments that they are on the wire, and bytes are costs.
type Stats struct {
	// In is always the sum of the other five.
	In, Sent, Marked, Dropped, Bypassed, Queued queue.Load

	Congested int64 // packets that left with ECN's "congestion experienced" set
	Tokens    int64 // in the class's own first bucket; negative in debt
	Addresses int   // that have a copy of the class's own meter

	drops [reasonCount]int64
}

// Drops returns how many packets were dropped for the reason.
func (s Stats) Drops(why Reason) int64 { return s.drops[why] }

// counts are the packets that have finished in a class.
type counts struct {
	byVerdict [Bypassed + 1]queue.Load
	drops     [reasonCount]int64
	congested int64
}

func (c *counts) add(p *Packet) {
	c.byVerdict[p.Verdict] = c.byVerdict[p.Verdict].Plus(p.item.Load)
	if p.Verdict == Dropped {
		c.drops[p.Reason] += p.item.Load.Packets
	} else if p.Congested {
		c.congested++
	}
}

func (c *counts) merge(other *counts) {
	for verdict, load := range other.byVerdict {
		c.byVerdict[verdict] = c.byVerdict[verdict].Plus(load)
	}
	for reason, packets := range other.drops {
		c.drops[reason] += packets
	}
	c.congested += other.congested
}

// CountSent adds to a class's counters packets that were sent without being offered, as exempt ones may be.
func (s *Shaper) CountSent(class int, load queue.Load) {
	sent := &s.classes[class].counts.byVerdict[Sent]
	*sent, s.offered = sent.Plus(load), s.offered.Plus(load)
}

// Stats returns the state of each of the policy's Classes. The first is that of
// the whole direction. Asking changes no packet's fate.
func (s *Shaper) Stats(now time.Duration) []Stats {
	s.now = s.settledTime(now)
	s.expireAddresses(maxAddresses)
	stats, totals := make([]Stats, len(s.classes)), make([]counts, len(s.classes))
	for i := len(s.classes) - 1; i >= 0; i-- {
		c, own, total := &s.classes[i], &stats[i], &totals[i]
		total.merge(&c.counts)
		own.Queued = own.Queued.Plus(c.waiting)
		own.Sent, own.Marked = total.byVerdict[Sent], total.byVerdict[Marked]
		own.Dropped, own.Bypassed = total.byVerdict[Dropped], total.byVerdict[Bypassed]
		own.In = own.Sent.Plus(own.Marked).Plus(own.Dropped).Plus(own.Bypassed).Plus(own.Queued)
		own.drops, own.Congested, own.Tokens, own.Addresses = total.drops, total.congested, s.Tokens(now, i), c.addresses
		if parent := c.asked.Parent; parent >= 0 {
			totals[parent].merge(total)
			stats[parent].Queued = stats[parent].Queued.Plus(own.Queued)
		}
	}
	stats[0].In = s.offered // counted on arrival, so that a lost packet would show
	return stats
}

// Tokens returns what the first bucket of a class's meter holds, or zero if it
// has no meter or one for each address. It is far cheaper than Stats.
func (s *Shaper) Tokens(now time.Duration, class int) int64 {
	c := &s.classes[class]
	if !c.hasOneLevel() {
		return 0
	}
	s.now = s.settledTime(now)
	c.meter.refill(&c.level, s.now, &s.admissions)
	return c.meter.tokens(&c.level)
}
