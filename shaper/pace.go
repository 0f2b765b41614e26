package shaper

import (
	"slices"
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

// trace stands in for a pacer. Its chances to send, laid end to end, are a row
// of bytes, and a packet leaves at the chance that holds its last byte.
type trace struct {
	times   []uint32 // in milliseconds
	began   time.Duration
	used    int64 // bytes of the row that have been sent or lost
	claimed bool  // a packet has waited since then, so no more are lost
}

// readyAt returns when a packet that is first in line may leave.
func (t *trace) readyAt(now time.Duration, bytes int64, waiting bool) time.Duration {
	if !waiting || !t.claimed {
		t.used, t.claimed = max(t.used, t.firstChanceFrom(now)*policy.TraceBytes), true
	}
	chance, count := (t.used+bytes-1)/policy.TraceBytes, int64(len(t.times))
	return t.began + time.Duration(chance/count*t.period()+int64(t.times[chance%count]))*time.Millisecond
}

func (t *trace) charge(bytes int64) { t.used, t.claimed = t.used+bytes, false }

func (t *trace) period() (milliseconds int64) { return int64(t.times[len(t.times)-1]) }

func (t *trace) firstChanceFrom(now time.Duration) int64 {
	milliseconds := int64((now - t.began + time.Millisecond - 1) / time.Millisecond)
	// The last time of one round is also time zero of the next.
	round := max(milliseconds-1, 0) / t.period()
	index, _ := slices.BinarySearch(t.times, uint32(milliseconds-round*t.period()))
	return round*int64(len(t.times)) + int64(index)
}

func sameTrace(a, b *policy.Trace) bool {
	return a == b || a != nil && b != nil && slices.Equal(a.Milliseconds, b.Milliseconds)
}
