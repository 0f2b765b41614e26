package shaper

import (
	"math/bits"
	"time"

	"sluice/internal/container"
	"sluice/policy"
	"sluice/queue"
)

// strideOfOne is so large that dividing it by any weight loses under 0.1%.
const strideOfOne = 1 << 24

// activeList orders a node's ready children. First come those that are behind
// their guarantee, in proportion to it, so that guarantees which do not all fit
// shrink alike. Then comes the lowest priority number, shared by weight.
type activeList struct {
	busy uint8 // a bit for each priority that has a ready child
	// packetBytes is what every packet counts for, where the bottleneck counts packets.
	packetBytes int64

	ahead  nodeHeap // of their guarantee, by when they will be behind it
	behind tier
	tiers  [8]tier
}

// tier shares among nodes by start-time fair queueing.
type tier struct {
	turns nodeHeap
	now   int64 // virtual time, which wraps around
}

// turn is a node's place in a tier.
type turn struct {
	start, step int64 // the virtual time of its next turn, and how far its last packet moved that
	slot        container.Slot[node]
}

func (t *tier) join(turn *turn) {
	// A node that paused keeps its place only if its last packet is not yet paid for.
	if ahead := turn.start - t.now; ahead < 0 || ahead > turn.step {
		turn.start = t.now
	}
	t.turns.Set(&turn.slot, turn.start)
}

func (t *tier) charge(turn *turn, step int64) {
	t.now, turn.step = turn.start, step
	turn.start += step
	t.turns.Set(&turn.slot, turn.start)
}

func (l *activeList) add(n *node) {
	l.tiers[n.priority].join(&n.turn)
	l.busy |= 1 << n.priority
	if g := n.guarantee; g != nil {
		l.ahead.Set(&g.due, int64(g.ReadyAt()))
	}
}

func (l *activeList) remove(n *node) {
	tier := &l.tiers[n.priority]
	if tier.turns.Remove(&n.turn.slot); tier.turns.Len() == 0 {
		l.busy &^= 1 << n.priority
	}
	if g := n.guarantee; g != nil {
		l.ahead.Remove(&g.due)
		l.behind.turns.Remove(&g.turn.slot)
	}
}

func (l *activeList) choose(now time.Duration) *node {
	for l.ahead.Len() > 0 {
		n, due := l.ahead.Top()
		if time.Duration(due) > now {
			break
		}
		l.ahead.Remove(&n.guarantee.due)
		l.behind.join(&n.guarantee.turn)
	}
	tier := &l.behind
	if tier.turns.Len() == 0 {
		tier = &l.tiers[bits.TrailingZeros8(l.busy)]
	}
	n, _ := tier.turns.Top()
	n.onGuarantee = tier == &l.behind
	return n
}

// served charges the child that was chosen. What its guarantee covers does not count against its weight.
func (l *activeList) served(n *node, now time.Duration, load queue.Load) {
	if !n.onGuarantee {
		if l.packetBytes != 0 {
			load.Bytes = load.Packets * l.packetBytes
		}
		l.tiers[n.priority].charge(&n.turn, load.Bytes*n.stride)
		return
	}
	g := n.guarantee
	l.behind.charge(&g.turn, g.step(load))
	if g.charge(now-g.busyCredit, load); g.ReadyAt() > now {
		l.behind.turns.Remove(&g.turn.slot)
		l.ahead.Set(&g.due, int64(g.ReadyAt()))
	}
}

// adoptTimes keeps the children's places across a change of policy, so that frequent changes favour none.
func (l *activeList) adoptTimes(from *activeList) {
	l.behind.now = from.behind.now
	for priority := range l.tiers {
		l.tiers[priority].now = from.tiers[priority].now
	}
}

const (
	leastIdleCredit = 10 * time.Millisecond
	leastBusyCredit = 100 * time.Millisecond
	busyCreditTurns = 8
	longestCredit   = time.Hour
)

// guarantee is a clock that says when a class is next owed a packet.
type guarantee struct {
	clock
	// A class may fall this far behind and still make it up. With packets waiting
	// that must cover the gaps between its ancestors' turns, which may be as rare
	// as its own. Idleness must not earn much.
	busyCredit, idleCredit time.Duration

	nanosecondsPerCost float64
	due                container.Slot[node]
	turn               turn
}

func newGuarantee(n *node, rate policy.Rate) *guarantee {
	g := &guarantee{clock: newClock(rate)}
	g.due.Owner, g.turn.slot.Owner = n, n
	return g
}

// tune takes the rate that drains the parent, and the most that leaves at once.
func (g *guarantee) tune(rate, drain policy.Rate, piece queue.Load, at time.Duration) {
	turns := func(count int64, rate policy.Rate) time.Duration {
		if rate.IsZero() {
			return 0
		}
		seconds := float64(count*costOf(piece, rate.Packets)) / rate.PerSecond()
		return time.Duration(min(seconds, longestCredit.Seconds()) * float64(time.Second))
	}
	g.setRate(rate, at)
	g.nanosecondsPerCost = float64(rate.Per) / float64(rate.Count)
	g.idleCredit = max(leastIdleCredit, turns(2, drain))
	g.busyCredit = leastBusyCredit + turns(busyCreditTurns, rate)
}

// step returns the virtual time of a load: its time at the guaranteed rate, in a unit fine enough for the fastest.
func (g *guarantee) step(load queue.Load) int64 {
	const perNanosecond = 256
	return int64(float64(costOf(load, g.rate.Packets)) * g.nanosecondsPerCost * perNanosecond)
}

// forfeitIdleTime is for a leaf that a packet has come to, and for those above it that were idle too.
func (n *node) forfeitIdleTime(now time.Duration) {
	for ; n != nil && !n.ready && !n.sleep.Held(); n = n.parent {
		if g := n.guarantee; g != nil {
			g.Sent(now-g.idleCredit, 0)
		}
	}
}

// pacedFrom returns the time from which the gap after a packet that leaves now counts.
// Waiting for others' packets stretches a pace's gaps. Where that would cost a
// class its guarantee, the next gap is shorter by the wait.
func (n *node) pacedFrom(now time.Duration) time.Duration {
	if g := n.guarantee; g != nil && n.ready && now-g.ReadyAt() > g.idleCredit {
		return now - g.busyCredit/4
	}
	return now
}
