package shaper

import (
	"math/bits"
	"time"

	"sluice/internal/container"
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
