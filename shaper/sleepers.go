package shaper

import "time"

// After a change of rate, so many sleepers look again in each such interval.
const (
	reviewBatch    = 32
	reviewInterval = 20 * time.Microsecond
)

// sleepers are the nodes that wait for a meter or pace of their own. A change of
// rate may let any of them go sooner. Waking all at once would make its cost grow
// with their number, so the heaps change places and the old one drains in batches.
type sleepers struct {
	heaps    [2]nodeHeap // by when each may go
	current  uint8
	outdated bool // the current heap awaits a review too
}

func (z *sleepers) add(n *node, until time.Duration) {
	n.heap = z.current
	z.heaps[n.heap&1].Set(&n.sleep, int64(until))
}

func (z *sleepers) remove(n *node) { z.heaps[n.heap&1].Remove(&n.sleep) }

func (z *sleepers) isEmpty() bool { return z.heaps[0].Len()|z.heaps[1].Len() == 0 }

func (z *sleepers) underReview() *nodeHeap { return &z.heaps[^z.current&1] }

func (z *sleepers) nextWake(now time.Duration) time.Duration {
	wake := Never
	if heap := &z.heaps[z.current&1]; heap.Len() > 0 {
		_, until := heap.Top()
		wake = time.Duration(until)
	}
	if z.outdated || z.underReview().Len() > 0 {
		wake = min(wake, now+min(reviewInterval, Never-now))
	}
	return wake
}

func (s *Shaper) wakeSleepers() {
	z := &s.sleepers
	if z.outdated && z.underReview().Len() == 0 {
		z.current, z.outdated = z.current^1, false
	}
	for heap, left := z.underReview(), reviewBatch; heap.Len() > 0 && left > 0; left-- {
		n, _ := heap.Top()
		s.activate(n)
	}
	for heap := &z.heaps[z.current&1]; heap.Len() > 0; {
		n, until := heap.Top()
		if time.Duration(until) > s.now {
			break
		}
		s.activate(n)
	}
}
