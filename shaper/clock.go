package shaper

import (
	"time"

	"sluice/policy"
	"sluice/queue"
)

// clock is a pacer that knows what its rate counts.
type clock struct {
	queue.Pacer
	rate policy.Rate
}

func newClock(rate policy.Rate) clock { return clock{queue.NewPacer(rate.Count, rate.Per), rate} }

func (c *clock) charge(at time.Duration, load queue.Load) { c.Sent(at, costOf(load, c.rate.Packets)) }

// adopt makes the clock wait for what the other was still waiting for, at its own rate.
func (c *clock) adopt(from clock, at time.Duration) {
	switch {
	case c.rate == from.rate:
		*c = from
	case c.rate.Packets == from.rate.Packets:
		c.Sent(min(at, from.ReadyAt()), from.Owed(at))
	}
}

// setRate changes the rate as of a time.
func (c *clock) setRate(rate policy.Rate, at time.Duration) {
	before := *c
	*c = newClock(rate)
	c.adopt(before, at)
}

// paceReadyAt and chargePace are for a node that has a pace, for which a trace may stand in.
func (n *node) paceReadyAt(now time.Duration, load queue.Load) time.Duration {
	if n.trace != nil {
		return n.trace.readyAt(now, load.Bytes, n.ready)
	}
	return n.pace.ReadyAt()
}

func (n *node) chargePace(now time.Duration, load queue.Load) {
	if n.trace != nil {
		n.trace.charge(load.Bytes)
	} else {
		n.pace.charge(n.pacedFrom(now), load)
	}
}
