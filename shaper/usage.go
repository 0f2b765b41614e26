package shaper

import (
	"net/netip"

	"sluice/internal/container"
	"sluice/policy"
)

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

// CountUsage chooses the classes that [Shaper.CollectUsage] reports. The choice outlives
// a change of policy, so that the packets which that lets go are counted too.
func (s *Shaper) CountUsage(ids ...ClassID) {
	for _, c := range s.classes {
		if k := c.ownControl(); k != nil {
			k.counts = false
		}
	}
	for _, id := range ids {
		if c := s.plan.Load().class(id); c != nil && !c.asked.Exempt {
			c.addControl().counts = true
		}
	}
	linkControls(s.classes)
}

// CollectUsage reports the bytes that each chosen class has sent since the last call, those below
// it included, and exempt ones left out. It reports a class with "each" by address, except for
// what [Shaper.CountSent] has added. Its cost grows only with the number that have sent.
func (s *Shaper) CollectUsage(report func(id ClassID, address netip.Addr, bytes int64)) {
	for _, u := range s.usage.all[:s.usage.byKey.Len()] {
		s.usage.byKey.Remove(&u.entry)
		report(u.id, u.address, u.bytes)
	}
}

// add counts for a control and those above it. There is no packet if the kernel has sent it.
func (t *usageTable) add(k *control, p *Packet, bytes int64) {
	for ; k != nil; k = k.next {
		if !k.counts {
			continue
		}
		c := k.class
		key, byAddress := uint64(c.id), c.each != policy.Neither && p != nil
		if byAddress {
			key = mix(p.eachKey(c), c.node.key)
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
