package shaper

import (
	"time"

	"sluice/internal/container"
	"sluice/queue"
)

type nodeHeap = container.Heap[node]

// node is a class, or one address of a class, in the scheduler's tree. One that
// may have a packet to send is ready, and so on its parent's active list. One that
// a meter or pace of its own holds back is asleep, unless it is the root.
type node struct {
	parent   *node
	class    *class
	profile  *profile // that of its class, or of its address
	level    *level   // of the meter that packets wait for, if any
	pace     *clock
	children *activeList // nil for a leaf
	sleep    container.Slot[node]
	epoch    uint32
	ready    bool
	heap     uint8 // which of the sleepers' heaps it is in

	priority    uint8
	onGuarantee bool // whether its parent last chose it for that reason

	fair *queue.Fair // a leaf's queue, or if that is nil
	fifo queue.FIFO
	held holding

	drain    float32 // of the profile that its packets were admitted under
	overfull bool    // its queue may hold packets that were admitted for a faster drain

	stride    int64 // virtual time for each byte
	turn      turn
	guarantee *guarantee
	trace     *trace

	key     uint64   // salts the keys of its flows, and outlives a reload
	address *address // if it serves only one
}

func (n *node) init(c *class, p *profile, priority int) {
	n.class, n.profile, n.priority, n.stride = c, p, uint8(priority), strideOfOne
	n.sleep.Owner, n.turn.slot.Owner = n, n
	n.held.init(n)
}

func (n *node) setDrain(bytesPerSecond float32) {
	n.drain, n.overfull = bytesPerSecond, n.overfull || bytesPerSecond < n.drain
}

func (n *node) backlog() (waiting, expendable queue.Load) {
	if n.fair != nil {
		return n.fair.Backlog()
	}
	return n.fifo.Backlog()
}

func (n *node) waiting() queue.Load {
	waiting, _ := n.backlog()
	return waiting
}

func (n *node) head() *queue.Item {
	if n.fair != nil {
		return n.fair.Head()
	}
	return n.fifo.Head()
}

func (n *node) items(yield func(*queue.Item) bool) {
	if n.fair != nil {
		n.fair.All(yield)
	} else {
		n.fifo.All(yield)
	}
}

func (n *node) newestExpendable() *queue.Item {
	if n.fair != nil {
		return n.fair.NewestExpendable()
	}
	return n.fifo.NewestExpendable()
}

// overflow returns the oldest item of the largest backlog.
func (n *node) overflow(now time.Duration) *queue.Item {
	if n.fair != nil {
		return n.fair.Overflow(now)
	}
	return n.fifo.Head()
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
