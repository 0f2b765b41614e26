package shaper

import "sluice/queue"

// admit sends a packet that need not wait, and finds room for one that must.
func (s *Shaper) admit(c *class, p *Packet) {
	if !c.queues {
		s.finish(p)
		return
	}
	for p != nil {
		leaf := s.leafFor(c, p)
		switch {
		case leaf.isUncontended() && (p.item.Load.Packets == 1 || fits(p.item.Load, c.piece)) && s.mayLeave(leaf, p.item.Load):
			s.depart(leaf, p)
			p = nil
		case leaf.fair != nil && !p.item.Expendable:
			s.admitFairly(leaf, p)
			p = nil
		default:
			p = s.admitAtTail(leaf, p)
		}
		s.releaseIfIdle(leaf)
	}
}

// admitAtTail queues or drops the first segments of an arrival, and returns the rest.
func (s *Shaper) admitAtTail(leaf *node, p *Packet) (rest *Packet) {
	capacity := s.capacity(leaf, p)
	count := leaf.roomFor(p, capacity)
	if count < p.item.Load.Packets && !p.item.Expendable {
		count = s.evictFor(leaf, p, capacity)
	}
	if count > 0 {
		p, rest = s.splitFront(p, count)
		s.push(leaf, p)
		s.advance(s.now)
		return rest
	}
	// The last segment may be short enough to fit.
	p, rest = s.splitFront(p, max(p.item.Load.Packets-1, 1))
	s.drop(p, QueueFull)
	return rest
}

// roomFor returns how many segments can join the queue as it is. An empty queue admits any one.
func (n *node) roomFor(p *Packet, capacity queue.Load) int64 {
	waiting, _ := n.backlog()
	return roomBeside(waiting, p, capacity)
}

func roomBeside(waiting queue.Load, p *Packet, capacity queue.Load) int64 {
	count := p.segmentsWithin(capacity.Minus(waiting))
	if waiting.Packets == 0 && capacity.Packets > 0 {
		return max(count, 1)
	}
	return count
}

// evictFor gives up marked packets, newest first, if that makes room, and returns how many segments then fit.
func (s *Shaper) evictFor(leaf *node, p *Packet, capacity queue.Load) int64 {
	waiting, expendable := leaf.backlog()
	count := roomBeside(waiting.Minus(expendable), p, capacity)
	for leaf.roomFor(p, capacity) < count {
		s.evict(leaf)
	}
	return count
}

// evict drops the newest marked segment.
func (s *Shaper) evict(leaf *node) {
	victim := packetOf(leaf.newestExpendable())
	s.discard(leaf, victim, s.cutBack(victim, 1), Evicted)
}

// admitFairly always admits the packet, and then takes any excess from the marked and from the largest backlog.
func (s *Shaper) admitFairly(leaf *node, p *Packet) {
	capacity := s.capacity(leaf, p)
	// A queue that a reload has left over its limit drains; it is not cut down.
	before, _ := leaf.backlog()
	capacity = queue.Load{Bytes: max(capacity.Bytes, before.Bytes), Packets: max(capacity.Packets, before.Packets)}
	s.push(leaf, p)
	s.advance(s.now)
	for {
		waiting, expendable := leaf.backlog()
		if fits(waiting, capacity) || waiting.Packets == 1 && capacity.Packets > 0 {
			break
		}
		if expendable.Packets > 0 {
			s.evict(leaf)
		} else {
			victim := packetOf(leaf.fair.Overflow(s.now))
			s.discard(leaf, victim, s.cutFront(victim, 1), QueueFull)
		}
	}
}

// capacity is the leaf's limit, or what it holds now if memory is short and its class has more than its part.
func (s *Shaper) capacity(leaf *node, p *Packet) queue.Load {
	c, needed := leaf.class, s.waitingBytes+p.footprint()
	if needed <= s.memoryBudget || needed <= s.memoryBudget+s.memoryBudget/4 && c.heldBytes*s.busyClasses < s.waitingBytes {
		return c.limit
	}
	waiting, _ := leaf.backlog()
	return queue.Load{Bytes: min(c.limit.Bytes, waiting.Bytes), Packets: min(c.limit.Packets, waiting.Packets)}
}

// push puts a packet in the leaf's queue, whatever its limit.
func (s *Shaper) push(leaf *node, p *Packet) {
	p.item.Packet, p.item.Arrival = p, p.Arrival
	var mayBeHead bool
	if leaf.fair != nil {
		flow, host := leaf.flowKeys(p)
		mayBeHead = leaf.fair.Push(&p.item, flow, host)
	} else {
		mayBeHead = leaf.fifo.Head() == nil
		leaf.fifo.Push(&p.item)
	}
	c := leaf.class
	if c.waiting.Packets == 0 {
		s.busyClasses++
	}
	c.waiting = c.waiting.Plus(p.item.Load)
	c.heldBytes += p.footprint()
	s.waitingBytes += p.footprint()
	if mayBeHead {
		s.rouse(leaf)
	}
}

// pull takes out of the leaf's queue a piece that was cut from a waiting packet, or the packet itself.
func (s *Shaper) pull(leaf *node, from, piece *Packet, sent bool) {
	load := piece.item.Load
	switch {
	case leaf.fair == nil:
		leaf.fifo.Remove(&from.item, load)
	case sent:
		leaf.fair.Send(&from.item, load)
	default:
		leaf.fair.Remove(&from.item, load)
	}
	c := leaf.class
	if c.waiting = c.waiting.Minus(load); c.waiting.Packets == 0 {
		s.busyClasses--
	}
	if piece == from {
		c.heldBytes -= from.footprint()
		s.waitingBytes -= from.footprint()
	}
}

// discard drops a piece of a waiting packet. The head may have changed, so the scheduler must look again.
func (s *Shaper) discard(leaf *node, from, piece *Packet, why Reason) {
	s.pull(leaf, from, piece, false)
	s.drop(piece, why)
	s.rouse(leaf)
}
