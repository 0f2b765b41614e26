package shaper

import (
	"time"

	"sluice/internal/container"
)

const (
	// maxAddresses bounds the buckets that all of a direction's "each" classes
	// hold together. Beyond it, the one that was used longest ago is forgotten,
	// or if all have packets waiting, a new address's packet is dropped.
	maxAddresses = 131_072

	// A full bucket is as good as a new one, unless new ones start empty. Then it is kept this long.
	emptyStartRetention = time.Minute

	// expiriesPerArrival is enough to keep up with any flood, and never a long pause.
	expiriesPerArrival = 2
)

// address is one address's copy of a class's meter.
type address struct {
	level  level
	terms  *terms // that the level was last kept under
	usedAt time.Duration
	group  *addressGroup
	node   *node // while its packets wait
	age    container.Link[address]
	entry  container.Entry[address]
}

// addressGroup is the addresses of one class. It outlives a change of policy
// that keeps the class's kind of meter, and they need not be told of that.
type addressGroup struct {
	class *class // nil once there is none
	key   uint64
	count int
	terms *terms
}

// currentTerms returns a copy that all the addresses share, so that a change allocates once and each keeps only a pointer.
func (g *addressGroup) currentTerms() *terms {
	if now := g.class.meter.terms(); g.terms == nil || *g.terms != now {
		g.terms = new(terms)
		*g.terms = now
	}
	return g.terms
}

type addressTable struct {
	byKey container.Table[address]
	idle  container.List[address] // least recently used first
	busy  container.List[address] // those with a node
	spare container.List[address]

	spareNodes [2][]*node // with a FIFO, and with a fair queue
}

// findAddress returns the copy of the class's meter that the packet must pass, or nil if there is no room for it.
func (s *Shaper) findAddress(c *class, p *Packet) *address {
	salt := c.addresses.key
	if c.isSlowed() {
		salt = c.parent.addresses.key // an address keeps its bucket as its quota ends and renews
	}
	key, table := mix(p.eachKey(c), salt), &s.addresses
	if a := table.byKey.Find(key); a != nil {
		if a.group != c.addresses {
			a.group.count--
			a.group = c.addresses
			a.group.count++
		}
		s.followMeter(a)
		// When it was forgotten must not decide whether it starts afresh.
		if c.meter.startEmpty && a.node == nil && !s.renewIfUsed(a) && s.isExpired(a) {
			c.meter.start(&a.level, s.now, &s.admissions)
		}
		if a.usedAt = s.now; a.node == nil {
			table.idle.MoveToBack(&a.age)
		}
		return a
	}

	s.expireAddresses(expiriesPerArrival)
	if table.byKey.Len() >= maxAddresses {
		if table.idle.Empty() {
			return nil
		}
		s.forget(table.idle.Front())
	}
	a := table.spare.Back()
	if a != nil {
		table.spare.Remove(&a.age)
	} else {
		a = new(address)
		a.age.Owner, a.entry.Owner = a, a
	}
	a.group, a.terms, a.usedAt = c.addresses, c.addresses.currentTerms(), s.now
	a.group.count++
	c.meter.start(&a.level, s.now, &s.admissions)
	table.byKey.Add(&a.entry, key)
	table.idle.PushBack(&a.age)
	return a
}

// followMeter has an address follow what has changed since it was last used,
// so that a change costs nothing for each address.
func (s *Shaper) followMeter(a *address) {
	c := a.group.class
	if terms := a.group.currentTerms(); terms != a.terms {
		before := c.meter.under(*a.terms)
		c.meter.adopt(&a.level, &before, c.history.meterAt, &s.admissions)
		a.terms = terms
	}
}

// expireAddresses forgets up to most of the addresses whose buckets no longer matter.
func (s *Shaper) expireAddresses(most int) {
	for idle := &s.addresses.idle; most > 0 && !idle.Empty(); most-- {
		switch a := idle.Front(); {
		case s.renewIfUsed(a):
		case s.isExpired(a):
			s.forget(a)
		default:
			return
		}
	}
}

func (s *Shaper) isExpired(a *address) bool {
	c := a.group.class
	if c == nil {
		return true
	}
	s.keepUp(&c.node)
	s.followMeter(a)
	m, idleFor := &c.meter, s.now-a.usedAt
	// One that was used just now may be about to pay for the packet in hand.
	if idleFor == 0 || m.startEmpty && idleFor < emptyStartRetention {
		return false
	}
	m.refill(&a.level, s.now, &s.admissions)
	return m.isFull(&a.level)
}

func (s *Shaper) forget(a *address) {
	if a.level.loan != nil {
		a.level.loan.end()
	}
	s.admissions.takeAll(&a.level.log)
	s.addresses.byKey.Remove(&a.entry)
	s.addresses.idle.Remove(&a.age)
	s.addresses.spare.PushBack(&a.age)
	a.group.count--
	a.group = nil
}

// leafFor returns the node whose queue the packet belongs in, or nil if there can be none.
func (s *Shaper) leafFor(c *class, p *Packet) *node {
	if c.node.children == nil {
		return &c.node
	}
	return s.addressLeaf(s.classFor(c, p), p)
}

func (s *Shaper) addressLeaf(c *class, p *Packet) *node {
	a := s.findAddress(c, p)
	if a == nil {
		return nil
	}
	if a.node != nil {
		return a.node
	}
	spare := s.addresses.spareNodesFor(c)
	if last := len(*spare) - 1; last >= 0 {
		a.node, *spare = (*spare)[last], (*spare)[:last]
	} else {
		a.node = new(node)
	}
	if a.node.class != c || a.node.epoch != s.epoch {
		a.node.parent, a.node.epoch = &c.node, s.epoch
		a.node.init(c, 0)
		s.giveQueue(a.node)
	}
	a.node.address, a.node.level, a.node.key, a.node.turn.step = a, &a.level, a.entry.Key(), 0
	a.node.drain, a.node.overfull = c.node.drain, false
	s.addresses.idle.Remove(&a.age)
	s.addresses.busy.PushBack(&a.age)
	return a.node
}

func (t *addressTable) spareNodesFor(c *class) *[]*node {
	if c.asked.Fair {
		return &t.spareNodes[1]
	}
	return &t.spareNodes[0]
}

// releaseIfIdle takes back an address's node once none of its packets wait.
func (s *Shaper) releaseIfIdle(leaf *node) {
	if leaf.address != nil {
		s.releaseAddressLeaf(leaf)
	}
}

func (s *Shaper) releaseAddressLeaf(leaf *node) {
	if a := leaf.address; !leaf.ready && !leaf.sleep.Held() {
		a.node, a.usedAt, leaf.address = nil, s.now, nil
		spare := s.addresses.spareNodesFor(leaf.class)
		*spare = append(*spare, leaf)
		s.addresses.busy.Remove(&a.age)
		s.addresses.idle.PushBack(&a.age)
	}
}
