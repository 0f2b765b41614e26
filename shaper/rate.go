package shaper

import (
	"fmt"
	"net/netip"
	"time"

	"sluice/policy"
	"sluice/queue"
)

// history says since when a class's rates hold, for one that follows a change only when it is next used.
type history struct {
	movedAt     time.Duration // by SetRate, here or above
	rewrittenAt time.Duration // by a policy
	rewritten   bool          // and not yet followed
	meterAt     time.Duration // for its addresses, which follow later still
}

func (h *history) since() time.Duration {
	if h.rewritten {
		return h.rewrittenAt
	}
	return h.movedAt
}

// SetRate moves a class's rate, or its pace if it has no rate, until the next
// change of policy. The zero Rate puts back what was written. Percentages of that
// rate follow it, and so do bursts and limits that are defaults or times.
//
// Tokens are kept up to the new burst. A queue whose rate falls drops what is over its new limit before
// it next sends. SetRate allocates nothing, and its cost grows with neither the policy nor the backlog.
func (s *Shaper) SetRate(now time.Duration, id ClassID, rate policy.Rate) error {
	c := s.plan.Load().class(id)
	if c == nil {
		return fmt.Errorf("no class has the ID %d", id)
	}
	if err := c.checkRate(rate); err != nil || rate == c.moved {
		return err
	}
	s.now = s.settledTime(now)
	s.keepUp(&c.node)
	c.moved, c.history.movedAt = rate, s.now
	if c.node.children != nil || c.addresses != nil {
		s.beginEpoch()
	}
	s.follow(&c.node)
	if c.node.ready || c.node.sleep.Held() {
		s.activate(&c.node)
	}
	if s.fast.table != nil {
		s.followRate(c)
	}
	return nil
}

// SetAddressRate holds one address of a class with "each" to a rate, until the next change of policy. The address
// keeps its bucket and its queue, and never runs faster than the class's rate. The zero Rate lifts the
// limit, and with the zero address it lifts those of all the class's addresses.
func (s *Shaper) SetAddressRate(now time.Duration, id ClassID, address netip.Addr, rate policy.Rate) error {
	c := s.plan.Load().class(id)
	switch {
	case c == nil:
		return fmt.Errorf("no class has the ID %d", id)
	case c.addresses == nil:
		return fmt.Errorf("class %q has no rate for each address; give it \"each\" in the policy", c.asked.Name)
	case !address.IsValid() && !rate.IsZero():
		return fmt.Errorf("class %q: name an address, or use SetRate for them all", c.asked.Name)
	}
	if err := c.checkRate(rate); err != nil {
		return err
	}
	s.now = s.settledTime(now)
	if address.IsValid() {
		s.limitAddress(c, address, rate)
	} else if c.liftAddressRates(s.now) {
		s.beginEpoch()
	}
	if s.fast.table != nil {
		s.followRate(c)
	}
	return nil
}

// checkRate says why a rate cannot take the place of the class's own.
func (c *class) checkRate(rate policy.Rate) error {
	written := c.asked.Meter.Rate
	if written.IsZero() && c.asked.Trace == nil {
		written = c.asked.Pace
	}
	switch {
	case rate.IsZero():
	case rate.Count < 0 || rate.Per <= 0:
		return fmt.Errorf("class %q: a rate's Count and Per must be above zero", c.asked.Name)
	case written.IsZero():
		return fmt.Errorf("class %q has neither a rate nor a pace to change; give it one in the policy", c.asked.Name)
	case written.Packets != rate.Packets:
		return fmt.Errorf("class %q: %v does not count what its %v counts; change the policy instead", c.asked.Name, rate, written)
	}
	return nil
}

// beginEpoch has every node follow a change when it is next used.
func (s *Shaper) beginEpoch() {
	s.epoch++
	s.sleepers.outdated = !s.sleepers.isEmpty()
	s.reschedule()
}

// reschedule has the scheduler look again, if anything waits.
func (s *Shaper) reschedule() {
	if s.wake = Never; s.classes[0].node.ready || !s.sleepers.isEmpty() || s.links.Len() > 0 {
		s.wake = s.now
	}
}

func (s *Shaper) keepUp(n *node) {
	if n.epoch != s.epoch {
		s.follow(n)
	}
}

// follow brings a node, and those above it, up to date with the policy and with the rates that were moved.
func (s *Shaper) follow(n *node) {
	n.epoch = s.epoch
	c := n.class
	if n.address != nil {
		s.keepUp(&c.node)
		s.followProfile(n.address, c.history.meterAt)
		return
	}
	if c.parent != nil {
		s.keepUp(&c.parent.node)
		c.history.movedAt = max(c.history.movedAt, c.parent.history.movedAt)
	}
	c.rewrites, c.filtersAcks, c.chargesDrops = c.asked.Rewrite, c.asked.Queue.AckFilter, c.asked.Queue.ChargeDrops
	n.stride = strideOfOne / int64(c.asked.Weight)
	rates := s.ratesOf(c, c.moved)
	if c.rates != nil {
		*c.rates = rates
	}
	before := c.meter
	if c.profile = s.profileOf(c, &rates); c.meter != before {
		if c.history.meterAt = c.history.since(); c.hasOneLevel() {
			c.meter.Adopt(c.level.own(), &before, c.history.meterAt, &s.admissions)
		}
	}
	s.tuneNode(c, &rates)
	c.history.rewritten = false
}

// ratesOf returns what a class runs at if its rate is moved. Its parent must be up to date.
func (s *Shaper) ratesOf(c *class, moved policy.Rate) policy.Rates {
	if c.parent == nil {
		return s.policy.Rates(c.index, nil, moved)
	}
	return s.policy.Rates(c.index, c.parent.rates, moved)
}

func (s *Shaper) tuneNode(c *class, rates *policy.Rates) {
	n, bytesPerSecond, fullBytes := &c.node, s.bytesPerSecond(rates.Drain), fullPacket(s.policy)
	if n.pace != nil {
		n.pace.setRate(rates.Pace, c.history.since())
	}
	n.setDrain(c.drain)
	if g := n.guarantee; g != nil {
		g.tune(rates.Guarantee, c.parent.rates.Drain, queue.Load{Bytes: max(c.pieceBytesAt(bytesPerSecond), fullBytes), Packets: 1}, c.history.since())
		if g.due.Held() {
			n.parent.children.ahead.Set(&g.due, int64(g.ReadyAt()))
		}
	}
	if n.children != nil && c.asked.Drain.Packets {
		n.children.packetBytes = fullBytes
	}
	if !c.queues {
		return
	}
	c.mostDropCredit = max(int64(bytesPerSecond*longestDropDebt.Seconds()), 2*fullBytes)
	c.dropCredit = min(c.dropCredit, c.mostDropCredit)
	if n.fair != nil {
		n.fair.Retune(c.tuning)
	}
	if s.options.BoundMemory {
		s.memoryBudget = max(s.memoryBudget, budgetFor(rates.Limit, fullBytes))
	}
}
