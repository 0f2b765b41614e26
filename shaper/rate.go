package shaper

import (
	"fmt"
	"time"

	"sluice/policy"
	"sluice/queue"
)

const (
	// pieceTime is the longest that one piece of a super-packet may hold the link.
	// It is about half a millisecond, and lets 64 KiB through whole at 1 Gbit/s.
	pieceTime = 550 * time.Microsecond
	// lonePieceTime takes its place under a rate while only one flow waits. There is then nothing
	// to interleave, and each piece costs the daemon and the receiver a wake-up.
	lonePieceTime = 2 * time.Millisecond
	maxPieceBytes = 96 << 10 // more than any super-packet costs with its headers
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
	if rate == c.moved {
		return nil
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
		s.followMeter(n.address)
		s.giveQueue(n)
		n.setDrain(c.node.drain)
		return
	}
	var above *policy.Rates
	if c.parent != nil {
		s.keepUp(&c.parent.node)
		above, c.history.movedAt = c.parent.rates, max(c.history.movedAt, c.parent.history.movedAt)
	}
	c.rewrites, n.stride = c.asked.Rewrite, strideOfOne/int64(c.asked.Weight)
	if c.isSlowed() {
		c.moved, n.stride = c.parent.slowedRate(), strideOfOne
	}
	rates := s.policy.Rates(c.index, above, c.moved)
	if c.rates != nil {
		*c.rates = rates
	}
	c.options, c.capped = c.asked.Queue, rates.Capped
	c.sizePieces(&rates)
	s.tuneMeter(c, &rates)
	s.tuneNode(c, &rates)
	c.history.rewritten = false
}

// sizePieces sets the most that may leave at once.
func (c *class) sizePieces(rates *policy.Rates) {
	c.piece = queue.Load{Bytes: maxPieceBytes, Packets: unlimited.Packets}
	if c.lonePiece = c.piece; c.node.parent != nil {
		c.piece, c.lonePiece = c.parent.piece, c.parent.lonePiece
	}
	bound := func(usual, lone int64, packets bool) {
		c.piece = atMost(c.piece, policy.Size{Count: usual, Packets: packets})
		c.lonePiece = atMost(c.lonePiece, policy.Size{Count: max(usual, lone), Packets: packets})
	}
	switch m := &rates.Meter; {
	case !c.asked.Waits:
	case c.meter.isWindow():
		bound(1, 1, true) // a longer piece could leave part of each window unused
	default:
		bound(min(m.Rate.Over(pieceTime), m.Burst), min(m.Rate.Over(lonePieceTime), m.Burst/2), m.Rate.Packets)
	}
	if c.node.trace != nil {
		bound(1, 1, true) // its next chances may be far apart, whatever its mean
	} else if pace := rates.Pace; !pace.IsZero() {
		bound(pace.Over(pieceTime), 0, pace.Packets)
	}
}

func (s *Shaper) tuneMeter(c *class, rates *policy.Rates) {
	if rates.Meter.Rate.IsZero() {
		return
	}
	before := c.meter
	c.meter = newMeter(rates.Meter)
	c.catchUp = int32(min(c.meter.committed.nanoseconds(), float64(2*maxCatchUp)))
	if c.meter == before {
		return
	}
	if c.history.meterAt = c.history.since(); c.hasOneLevel() {
		c.meter.adopt(&c.level, &before, c.history.meterAt, &s.admissions)
	}
}

func (s *Shaper) tuneNode(c *class, rates *policy.Rates) {
	n, drain, fullBytes := &c.node, rates.Drain, fullPacket(s.policy)
	if n.pace != nil {
		n.pace.setRate(rates.Pace, c.history.since())
	}
	c.limit = atMost(unlimited, rates.Limit)
	bytesPerSecond := drain.PerSecond()
	if drain.Packets {
		bytesPerSecond *= float64(fullBytes)
	}
	n.setDrain(float32(bytesPerSecond))
	pieceBytes := min(c.piece.Bytes, int64(bytesPerSecond*pieceTime.Seconds()))
	if g := n.guarantee; g != nil {
		g.tune(rates.Guarantee, c.parent.rates.Drain, queue.Load{Bytes: max(pieceBytes, fullBytes), Packets: 1}, c.history.since())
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
	if c.tuning = queue.Tune(bytesPerSecond, fullBytes, pieceBytes); c.asked.Drain.Packets {
		c.tuning = c.tuning.ByPackets()
	}
	if c.options.RTT != 0 {
		c.tuning = c.tuning.ForRTT(c.options.RTT)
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

func atMost(load queue.Load, size policy.Size) queue.Load {
	if size.Packets {
		load.Packets = min(load.Packets, size.Count)
	} else {
		load.Bytes = min(load.Bytes, size.Count)
	}
	return load
}
