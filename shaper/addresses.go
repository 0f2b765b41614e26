package shaper

import (
	"net/netip"
	"time"

	"sluice/internal/container"
	"sluice/policy"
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
	level   level
	profile *profile // that the level was last kept under
	usedAt  time.Duration
	group   *addressGroup
	node    *node // while its packets wait
	age     container.Link[address]
	entry   container.Entry[address]
}

// addressGroup is the addresses of one class. It outlives a change of policy
// that keeps the class's kind of meter, and they need not be told of that.
type addressGroup struct {
	class *class // nil once there is none
	key   uint64
	count int

	rates   map[uint64]policy.Rate // from SetAddressRate, by the addresses' keys
	usual   sharedProfile
	lowered map[policy.Rate]*sharedProfile
}

// sharedProfile is a profile that never changes, so that an address keeps only a pointer to tell what it last ran at.
type sharedProfile struct {
	*profile
	epoch uint32 // in which it was last found to be right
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
	key, table := mix(p.eachKey(c), c.addresses.key), &s.addresses
	if a := table.byKey.Find(key); a != nil {
		s.followProfile(a, c.history.meterAt)
		// When it was forgotten must not decide whether it starts afresh.
		if c.meter.StartEmpty && a.node == nil && !s.renewIfUsed(a) && s.isExpired(a) {
			a.profile.meter.Start(&a.level.Level, s.now, &s.admissions)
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
	a.group, a.profile, a.usedAt = c.addresses, s.profileFor(c, key), s.now
	a.group.count++
	a.profile.meter.Start(&a.level.Level, s.now, &s.admissions)
	table.byKey.Add(&a.entry, key)
	table.idle.PushBack(&a.age)
	return a
}

// profileFor returns what the address with a key now runs at. The class must be up to date.
func (s *Shaper) profileFor(c *class, key uint64) *profile {
	g := c.addresses
	shared, rate := &g.usual, policy.Rate{}
	if len(g.rates) > 0 {
		if rate = g.rates[key]; !rate.IsZero() {
			shared = g.lowered[rate]
		}
	}
	if shared.epoch != s.epoch || shared.profile == nil {
		s.refresh(shared, c, rate)
	}
	return shared.profile
}

// refresh allocates only if the profile has changed.
func (s *Shaper) refresh(shared *sharedProfile, c *class, rate policy.Rate) {
	current := c.profile
	if !rate.IsZero() {
		if usual := s.ratesOf(c, c.moved).Meter.Rate; usual.PerSecond() < rate.PerSecond() {
			rate = usual
		}
		rates := s.ratesOf(c, rate)
		current = s.profileOf(c, &rates)
	}
	if shared.epoch = s.epoch; shared.profile == nil || *shared.profile != current {
		shared.profile = new(current)
	}
}

// followProfile has an address follow what has changed since it was last used, as of
// the time of that change. So a change costs nothing for each address.
func (s *Shaper) followProfile(a *address, changedAt time.Duration) {
	p := s.profileFor(a.group.class, a.entry.Key())
	if p == a.profile {
		return
	}
	if p.meter != a.profile.meter {
		p.meter.Adopt(a.level.own(), &a.profile.meter, changedAt, &s.admissions)
	}
	if a.profile = p; a.node != nil {
		a.node.profile = p
		s.giveQueue(a.node)
		a.node.setDrain(p.drain)
	}
}

// limitAddress records an address's own rate, or with the zero Rate removes it.
func (s *Shaper) limitAddress(c *class, addr netip.Addr, rate policy.Rate) {
	g := c.addresses
	if g.rates == nil {
		g.rates, g.lowered = map[uint64]policy.Rate{}, map[policy.Rate]*sharedProfile{}
	}
	key := mix(c.keyOf(addr), g.key)
	if rate.IsZero() {
		delete(g.rates, key)
	} else if g.rates[key] = rate; g.lowered[rate] == nil {
		g.lowered[rate] = new(sharedProfile)
	}
	if a := s.addresses.byKey.Find(key); a != nil {
		s.keepUp(&c.node)
		if s.followProfile(a, s.now); a.node != nil {
			s.activate(a.node)
		}
	}
}

// liftAddressRates reports whether any address had a rate of its own. They follow in the next epoch.
func (c *class) liftAddressRates(now time.Duration) bool {
	if c.addresses == nil || c.addresses.rates == nil {
		return false
	}
	c.addresses.rates, c.addresses.lowered, c.history.meterAt = nil, nil, now
	return true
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
	s.followProfile(a, c.history.meterAt)
	m, idleFor := &a.profile.meter, s.now-a.usedAt
	// One that was used just now may be about to pay for the packet in hand.
	if idleFor == 0 || m.StartEmpty && idleFor < emptyStartRetention {
		return false
	}
	m.Refill(a.level.own(), s.now, &s.admissions)
	return m.IsFull(&a.level.Level)
}

func (s *Shaper) forget(a *address) {
	if a.level.loan != nil {
		a.level.loan.end()
	}
	a.level.Release(&s.admissions)
	s.addresses.byKey.Remove(&a.entry)
	s.addresses.idle.Remove(&a.age)
	s.addresses.spare.PushBack(&a.age)
	a.group.count--
	a.group, a.profile = nil, nil
}

// leafFor returns the node whose queue the packet belongs in, or nil if there can be none.
func (s *Shaper) leafFor(c *class, p *Packet) *node {
	if c.node.children == nil {
		return &c.node
	}
	return s.addressLeaf(c, p)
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
	if a.node.class != c || a.node.profile != a.profile || a.node.epoch != s.epoch {
		a.node.parent, a.node.epoch = &c.node, s.epoch
		a.node.init(c, a.profile, 0)
		s.giveQueue(a.node)
	}
	a.node.address, a.node.level, a.node.key, a.node.turn.step = a, &a.level, a.entry.Key(), 0
	a.node.drain, a.node.overfull = a.profile.drain, false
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
