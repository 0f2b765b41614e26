package shaper

import (
	"hash/maphash"
	"math"
	"time"

	"sluice/policy"
	"sluice/queue"
)

const (
	// pieceTime is the longest that one piece of a super-packet may hold the link.
	// It is about half a millisecond, and lets 64 KiB through whole at 1 Gbit/s.
	pieceTime     = 550 * time.Microsecond
	maxPieceBytes = 96 << 10 // more than any super-packet costs with its headers

	guaranteeSlack = 10 * time.Millisecond
)

var unlimited = queue.Load{Bytes: math.MaxInt64 / 2, Packets: math.MaxInt64 / 2}

// class is a policy's class, made ready to run.
type class struct {
	// For leaves.
	policers []*class // itself and those above it that meter on arrival, from the leaf up
	queues   bool     // something can make its packets wait
	rewrites bool
	fairness policy.Side
	limit    queue.Load
	piece    queue.Load // the most that leaves at once
	waiting  queue.Load

	key   uint64 // salts the keys of its flows and addresses, and outlives a reload
	each  policy.Side
	node  node
	meter meter
	level level // unless each address has its own

	counts    counts
	asked     *policy.Class
	tuning    queue.Tuning
	addresses int
}

// install builds the classes of a policy, with empty queues.
func (s *Shaper) install(p *policy.Policy) {
	s.policy, s.overhead, s.classes = p, p.Overhead, make([]class, len(p.Classes))
	s.addresses.spareNodes = [2][]*node{} // they would keep the old classes alive
	fullPacket := int64(p.Overhead.Cost(p.MTU))
	largestLimit := int64(0)
	for i := range s.classes {
		c, asked := &s.classes[i], &p.Classes[i]
		c.asked, c.key, c.each = asked, maphash.String(pathSeed, asked.Path), asked.Each
		c.rewrites, c.fairness = asked.Rewrite, asked.Fairness
		c.queues = !asked.Drain.IsZero() && !asked.Exempt
		c.limit, c.piece = atMost(unlimited, asked.Limit), queue.Load{Bytes: maxPieceBytes, Packets: unlimited.Packets}

		var parent *class
		if asked.Parent >= 0 && !asked.Exempt {
			parent = &s.classes[asked.Parent]
			c.policers, c.piece = parent.policers, parent.piece
		}
		s.installMeter(c)
		s.installNode(c, parent, fullPacket)
		if c.queues {
			largestLimit = max(largestLimit, min(c.limit.Bytes, min(c.limit.Packets, math.MaxInt32)*fullPacket))
		}
	}
	s.memoryBudget = unlimited.Bytes
	if s.options.BoundMemory {
		s.memoryBudget = max(2*largestLimit, leastMemoryBudget)
	}
}

func (s *Shaper) installMeter(c *class) {
	asked := c.asked.Meter
	if asked.Rate.IsZero() {
		return
	}
	c.meter = newMeter(asked)
	c.meter.start(&c.level, s.now, &s.admissions)
	switch {
	case !c.asked.Waits:
		c.policers = append([]*class{c}, c.policers...)
	case asked.Kind == policy.FixedWindow || asked.Kind == policy.SlidingWindow:
		c.piece.Packets = 1 // a longer piece could leave part of each window unused
	default:
		c.piece = atMost(c.piece, policy.Size{Count: min(asked.Rate.Over(pieceTime), asked.Burst), Packets: asked.Rate.Packets})
	}
}

func (s *Shaper) installNode(c, parent *class, fullPacket int64) {
	asked, n := c.asked, &c.node
	n.init(c, asked.Priority, asked.Weight)
	if !asked.Pace.IsZero() {
		n.pace = newClock(asked.Pace)
		c.piece = atMost(c.piece, policy.Size{Count: asked.Pace.Over(pieceTime), Packets: asked.Pace.Packets})
	}
	if parent != nil {
		n.parent = &parent.node
	}
	if parent != nil && !asked.Guarantee.IsZero() {
		n.guarantee = newClock(asked.Guarantee)
	}
	if asked.Waits && c.each == policy.Neither {
		n.level = &c.level
	}

	bytesPerSecond := asked.Drain.PerSecond()
	if asked.Drain.Packets {
		bytesPerSecond *= float64(fullPacket)
	}
	if c.queues {
		c.tuning = queue.Tune(bytesPerSecond, fullPacket, min(c.piece.Bytes, int64(bytesPerSecond*pieceTime.Seconds())))
	}
	if asked.Drain.Packets {
		c.tuning = c.tuning.ByPackets()
	}
	if asked.Leaf && !c.queuesByAddress() {
		s.giveQueue(n)
		return
	}
	n.children = &rota{slack: guaranteeSlack}
	if asked.Drain.Packets {
		n.children.packetBytes = fullPacket
	}
	if c.queues {
		twoPackets := min(2*float64(fullPacket)/bytesPerSecond, time.Hour.Seconds())
		n.children.slack = max(guaranteeSlack, time.Duration(twoPackets*float64(time.Second)))
	}
}

func (s *Shaper) giveQueue(n *node) {
	switch c := n.class; {
	case n.fair != nil:
		n.fair.Retune(c.tuning)
	case c.queues && c.asked.Fair:
		n.fair = queue.NewFair(&s.flows, c.tuning)
	}
}

// queuesByAddress reports whether each address has a queue, so that none waits behind another's empty bucket.
func (c *class) queuesByAddress() bool { return c.each != policy.Neither && c.asked.Waits }

func atMost(load queue.Load, size policy.Size) queue.Load {
	if size.Packets {
		load.Packets = min(load.Packets, size.Count)
	} else {
		load.Bytes = min(load.Bytes, size.Count)
	}
	return load
}
