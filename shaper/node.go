package shaper

import (
	"math/bits"
	"time"

	"sluice/internal/container"
	"sluice/policy"
	"sluice/queue"
)

type nodeHeap = container.Heap[node]

// node is a class, or one address of a class, in the scheduler's tree. One that
// may have a packet to send is ready, and so in its parent's rota. One that a
// meter or pace of its own holds back is asleep, unless it is the root.
type node struct {
	parent   *node
	class    *class
	level    *level // of the meter that packets wait for, if any
	pace     *clock
	children *rota       // nil for a leaf, which has a queue:
	fair     *queue.Fair // this one, or if that is nil
	fifo     queue.FIFO
	held     holding
	ready    bool
	sleep    container.Slot[node]

	priority    uint8
	onGuarantee bool  // whether its parent last chose it for that reason
	stride      int64 // virtual time for each byte
	start, step int64 // the virtual time of its next turn, and how far its last packet moved that
	guarantee   *clock
	turn, due   container.Slot[node]

	key     uint64
	address *address // if it serves only one
}

// strideOfOne is so large that dividing it by any weight loses under 0.1%.
const strideOfOne = 1 << 24

func (n *node) init(c *class, priority, weight int) {
	n.class, n.key, n.priority, n.stride = c, c.key, uint8(priority), strideOfOne/int64(weight)
	n.sleep.Owner, n.turn.Owner, n.due.Owner = n, n, n
	n.held.init(n)
}

// clock is a pacer that knows what its rate counts.
type clock struct {
	queue.Pacer
	rate policy.Rate
}

func newClock(rate policy.Rate) *clock { return &clock{queue.NewPacer(rate.Count, rate.Per), rate} }

func (c *clock) charge(at time.Duration, load queue.Load) { c.Sent(at, costOf(load, c.rate.Packets)) }

func (n *node) backlog() (waiting, expendable queue.Load) {
	if n.fair != nil {
		return n.fair.Backlog()
	}
	return n.fifo.Backlog()
}

func (n *node) head() *queue.Item {
	if n.fair != nil {
		return n.fair.Head()
	}
	return n.fifo.Head()
}

func (n *node) newestExpendable() *queue.Item {
	if n.fair != nil {
		return n.fair.NewestExpendable()
	}
	return n.fifo.NewestExpendable()
}

// isUncontended reports whether no waiting packet has a claim on anything between this leaf and the root.
func (n *node) isUncontended() bool {
	for ; n != nil; n = n.parent {
		if n.ready || n.sleep.Held() {
			return false
		}
	}
	return true
}

// rota orders a node's ready children. First come those that are behind their
// guarantee, then the lowest priority number, and within a priority start-time
// fair queueing shares bytes by weight.
type rota struct {
	guaranteed nodeHeap // by when each is next owed a packet
	busy       uint8    // a bit for each priority that has a ready child
	tiers      [8]struct {
		turns nodeHeap
		now   int64 // virtual time, which wraps around
	}
	// slack is how far a child may fall behind its guarantee and still make it up.
	// It must cover waiting for siblings' packets, but idleness must not earn much.
	slack time.Duration
	// packetBytes is what every packet counts for, where the bottleneck counts packets.
	packetBytes int64
}

func (r *rota) add(n *node) {
	tier := &r.tiers[n.priority]
	// A child that paused keeps its place only if its last packet is not yet paid for.
	if ahead := n.start - tier.now; ahead < 0 || ahead > n.step {
		n.start = tier.now
	}
	tier.turns.Set(&n.turn, n.start)
	r.busy |= 1 << n.priority
	if n.guarantee != nil {
		r.guaranteed.Set(&n.due, int64(n.guarantee.ReadyAt()))
	}
}

func (r *rota) remove(n *node) {
	tier := &r.tiers[n.priority]
	if tier.turns.Remove(&n.turn); tier.turns.Len() == 0 {
		r.busy &^= 1 << n.priority
	}
	r.guaranteed.Remove(&n.due)
}

func (r *rota) choose(now time.Duration) *node {
	if r.guaranteed.Len() > 0 {
		if n, due := r.guaranteed.Top(); time.Duration(due) <= now {
			n.onGuarantee = true
			return n
		}
	}
	n, _ := r.tiers[bits.TrailingZeros8(r.busy)].turns.Top()
	n.onGuarantee = false
	return n
}

// served charges the child that was chosen. What its guarantee covers does not count against its weight.
func (r *rota) served(n *node, now time.Duration, load queue.Load) {
	if n.onGuarantee {
		n.guarantee.charge(now-r.slack, load)
		r.guaranteed.Set(&n.due, int64(n.guarantee.ReadyAt()))
		return
	}
	if r.packetBytes != 0 {
		load.Bytes = load.Packets * r.packetBytes
	}
	tier := &r.tiers[n.priority]
	tier.now, n.step = n.start, load.Bytes*n.stride
	n.start += n.step
	tier.turns.Set(&n.turn, n.start)
}
