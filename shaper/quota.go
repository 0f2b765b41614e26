package shaper

import (
	"net/netip"
	"time"

	"sluice/internal/container"
	"sluice/internal/packet"
	"sluice/policy"
)

// The engine knows neither how large a quota is nor when it renews. It counts
// what is sent, and is told who has used theirs up.

// quota is the engine's part of one class's quota.
type quota struct {
	class *class
	next  *quota // of the nearest class above that has one

	cutOff bool                    // the whole class is
	over   map[netip.Addr]struct{} // if each address has its own
}

// usage is what a class, or one address of it, has sent since the last collection.
type usage struct {
	id      ClassID
	address netip.Addr
	bytes   int64
	entry   container.Entry[usage]
}

type usageTable struct {
	byKey container.Table[usage]
	all   []*usage // those in byKey, and then the spare
}

// CollectUsage reports the bytes that each class with a quota has sent since the last call, those below it
// included, and exempt ones left out. Where each address has its own quota, it reports by address.
// Its cost grows only with the number that have sent.
func (s *Shaper) CollectUsage(report func(id ClassID, address netip.Addr, bytes int64)) {
	for _, u := range s.usage.all[:s.usage.byKey.Len()] {
		s.usage.byKey.Remove(&u.entry)
		report(u.id, u.address, u.bytes)
	}
}

// SetOverQuota says, until the next change of policy, whether a class has used up its quota. If its
// over_quota is "drop", it and all below it are then cut off; to lower its rate, use [Shaper.SetRate].
//
// Where each address has its own quota, it says so of one address, which is cut off or slowed.
// There the zero address renews them all.
func (s *Shaper) SetOverQuota(id ClassID, address netip.Addr, over bool) {
	c := s.plan.Load().class(id)
	if c == nil || c.asked.Quota == nil || c.quota == nil {
		return
	}
	switch q := c.quota; {
	case c.each == policy.Neither:
		if q.cutOff = over && c.asked.Quota.Over.IsZero(); q.cutOff {
			s.forgetFlows()
		}
	case !address.IsValid():
		q.over = nil
	case !over:
		delete(q.over, address)
	case q.over == nil:
		q.over = map[netip.Addr]struct{}{address: {}}
	default:
		q.over[address] = struct{}{}
	}
	if c.slowed != nil && c.queuesByAddress() {
		s.regroup = true
		s.reschedule()
	}
}

// regroupAddresses moves the waiting packets of addresses that have passed their quota, or had it
// renewed, to the queue that later ones will join. So they leave at the new rate, and in order.
func (s *Shaper) regroupAddresses() {
	s.regroup = false
	for _, w := range s.takeWaiting(func(leaf *node) bool {
		if leaf.address == nil || leaf.class.asked.Quota == nil {
			return false
		}
		p := packetOf(leaf.head())
		return s.classFor(s.classes[p.Class], p) != leaf.class
	}) {
		s.requeue(w)
	}
}

// addQuota is for a new class that has its meter and its link.
func (c *class) addQuota() {
	if c.asked.Exempt {
		return
	}
	if c.parent != nil {
		c.quota = c.parent.quota
	}
	if c.asked.Quota != nil {
		c.quota = &quota{class: c, next: c.quota}
	}
	if !slowsAddresses(c.asked) {
		return
	}
	// It stands below the class as one address would, so the class's pace and share hold for it too.
	c.slowed = &class{
		id: c.id, asked: c.asked, index: c.index, parent: c, key: c.key, each: c.each, fairness: c.fairness,
		queues: c.queues, link: c.link, meter: c.meter,
	}
	c.slowed.addresses = &addressGroup{class: c.slowed}
	n := &c.slowed.node
	n.init(c.slowed, 0)
	n.parent, n.children = &c.node, new(activeList)
}

func (c *class) isSlowed() bool { return c.parent != nil && c.parent.slowed == c }

func slowsAddresses(c *policy.Class) bool {
	return c.Quota != nil && !c.Quota.Over.IsZero() && c.Each != policy.Neither && !c.Exempt
}

// renewQuota follows a change of policy, after which nobody is over a quota.
func (c *class) renewQuota(now time.Duration) {
	if c.quota != nil && c.quota.class == c {
		c.quota.cutOff, c.quota.over = false, nil
	}
	if c.slowed != nil {
		c.slowed.asked, c.slowed.index, c.slowed.history.movedAt = c.asked, c.index, now
	}
}

// slowedRate is the rate of the class's addresses that are over their quota.
func (c *class) slowedRate() policy.Rate {
	if over := c.asked.Quota.Over; over.PerSecond() < c.rates.Meter.Rate.PerSecond() {
		return over
	}
	return c.rates.Meter.Rate
}

// classFor returns the class whose meter and limit hold for the packet's address: this one, or the slowed one.
func (s *Shaper) classFor(c *class, p *Packet) *class {
	if c.slowed == nil || !c.quota.addressIsOver(p) {
		return c
	}
	s.keepUp(&c.slowed.node)
	return c.slowed
}

func (q *quota) addressIsOver(p *Packet) (over bool) {
	if len(q.over) > 0 {
		_, over = q.over[p.address(q.class)]
	}
	return over
}

// cutsOff asks this quota and those above it.
func (q *quota) cutsOff(p *Packet) bool {
	for ; q != nil; q = q.next {
		if q.cutOff || q.class.slowed == nil && q.addressIsOver(p) {
			return true
		}
	}
	return false
}

// chargeQuotas counts a packet that is leaving, or drops one that was cut off while it waited.
func (s *Shaper) chargeQuotas(q *quota, p *Packet) {
	switch {
	case p.Verdict == Dropped || p.Verdict == Bypassed:
	case q.cutsOff(p):
		p.Verdict, p.Reason = Dropped, OverQuota
	default:
		s.usage.add(q, p, p.item.Load.Bytes)
	}
}

// add counts for a quota and those above it. There is no packet if the kernel has sent it.
func (t *usageTable) add(q *quota, p *Packet, bytes int64) {
	for ; q != nil; q = q.next {
		c := q.class
		key, byAddress := uint64(c.id), c.each != policy.Neither && p != nil
		if byAddress {
			key = mix(p.eachKey(c), c.key)
		}
		if u := t.byKey.Find(key); u != nil {
			u.bytes += bytes
		} else if !byAddress {
			t.begin(key, usage{id: c.id, bytes: bytes})
		} else if t.byKey.Len() < maxAddresses {
			t.begin(key, usage{id: c.id, address: p.address(c), bytes: bytes})
		}
	}
}

func (t *usageTable) begin(key uint64, first usage) {
	if t.byKey.Len() == len(t.all) {
		t.all = append(t.all, new(usage))
	}
	u := t.all[t.byKey.Len()]
	*u = first
	u.entry.Owner = u
	t.byKey.Add(&u.entry, key)
}

// address returns what eachKey is the key of: the address, or the first of the prefix that counts as one.
func (p *Packet) address(c *class) netip.Addr {
	src, dst := packet.Endpoints(&p.Context, &p.header, p.Data)
	address, bits := dst.Addr(), c.asked.EachIPv6
	if c.each == policy.Source {
		address = src.Addr()
	}
	if address.Is4() {
		bits = c.asked.EachIPv4
	}
	if bits == 0 {
		return address
	}
	return netip.PrefixFrom(address, int(bits)).Masked().Addr()
}
