package shaper

import (
	"cmp"
	"slices"
	"time"

	"sluice/policy"
)

// Update changes the policy. Waiting packets are kept, in order, even beyond a
// smaller limit, and join the classes that they now match. A class with the same
// path as before keeps its tokens, up to its new burst, and its counters.
//
// Call it when Next has returned nil, since a packet's Class is an index in the policy it left under.
func (s *Shaper) Update(now time.Duration, p *policy.Policy) {
	s.now = s.settledTime(now)
	waiting, before := s.takeAll(), s.classes
	s.install(p)

	byPath := make(map[string]*class, len(s.classes))
	for i := range s.classes {
		byPath[s.classes[i].asked.Path] = &s.classes[i]
	}
	s.carryClasses(before, byPath)
	s.carryAddresses(byPath)

	for _, packet := range waiting {
		load := packet.item.Load
		s.measure(packet)
		s.offered = s.offered.Plus(packet.item.Load).Minus(load)
		if c := s.classify(packet); c.queues {
			s.push(s.leafFor(c, packet), packet)
		} else {
			s.finish(packet)
		}
	}
}

// settledTime returns the latest time, up to now, at which no departure is overdue.
func (s *Shaper) settledTime(now time.Duration) time.Duration {
	return max(s.now, min(now, s.wake, Never-1))
}

// takeAll empties every queue, and returns the packets in order of arrival.
func (s *Shaper) takeAll() []*Packet {
	var packets []*Packet
	empty := func(leaf *node) {
		for item := leaf.head(); item != nil; item = leaf.head() {
			p := packetOf(item)
			s.pull(leaf, p, p, false)
			packets = append(packets, p)
			// With nothing to send, the scheduler stands the leaf down and releases it.
			s.rouse(leaf)
		}
	}
	for i := range s.classes {
		empty(&s.classes[i].node)
	}
	for a := range s.addresses.busy.All {
		empty(a.node)
	}
	s.schedule()
	slices.SortStableFunc(packets, func(a, b *Packet) int { return cmp.Compare(a.Arrival, b.Arrival) })
	return packets
}

func (s *Shaper) carryClasses(before []class, byPath map[string]*class) {
	heirs := make([]*class, len(before))
	for i := range before {
		old := &before[i]
		c := byPath[old.asked.Path]
		if heirs[i] = c; c == nil {
			// What a removed class counted stays in the totals above it.
			heirs[i] = heirs[old.asked.Parent]
			heirs[i].counts.merge(&old.counts)
			continue
		}
		if rest := byPath[old.asked.Path+"/default"]; rest != nil && old.asked.Leaf {
			rest.counts.merge(&old.counts)
		} else {
			c.counts.merge(&old.counts)
		}
		if c.hasOneLevel() && old.hasOneLevel() {
			c.level = old.level
			c.meter.adopt(&c.level, &old.meter, s.now, &s.admissions)
		}
		c.node.pace.adopt(old.node.pace, s.now)
		c.node.guarantee.adopt(old.node.guarantee, s.now)
		s.carryTurn(c, old)
	}
}

// carryTurn keeps the classes' places in their rota, so that frequent updates favour none.
func (s *Shaper) carryTurn(c, old *class) {
	c.node.start, c.node.step = old.node.start, old.node.step
	if c.node.children != nil && old.node.children != nil {
		for priority := range c.node.children.tiers {
			c.node.children.tiers[priority].now = old.node.children.tiers[priority].now
		}
	}
}

func (c *class) hasOneLevel() bool { return !c.asked.Meter.Rate.IsZero() && c.each == policy.Neither }

// adopt makes the clock wait for what the other was still waiting for, at its own rate.
func (c *clock) adopt(from *clock, now time.Duration) {
	switch {
	case c == nil || from == nil || c.rate.Packets != from.rate.Packets:
	case c.rate == from.rate:
		*c = *from
	default:
		c.Sent(now, from.Owed(now))
	}
}

func (s *Shaper) carryAddresses(byPath map[string]*class) {
	for a := range s.addresses.idle.All {
		c := byPath[a.class.asked.Path]
		if c == nil || c.each != a.class.each {
			s.forget(a)
			continue
		}
		c.meter.adopt(&a.level, &a.class.meter, s.now, &s.admissions)
		a.class = c
		c.addresses++
	}
}
