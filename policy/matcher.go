package policy

import (
	"net/netip"

	"github.com/gaissmai/bart"
)

// matcher finds the first of one class's children that a packet matches. Rules
// that name addresses are found through prefix tables, so their number hardly
// matters; the others are tried in turn.
type matcher struct {
	bySrc, byDst bart.Table[*candidate]
	general      *candidate
}

// candidate is a rule that may match, in a list in file order.
type candidate struct {
	class int32      // lower comes first in the file
	rule  *rule      // nil if finding the candidate proves the match
	below *matcher   // for the class's own children
	next  *candidate // of the same prefix
	wider *candidate // the list of the next shorter prefix
}

// Classify returns the index in Classes of the leaf that a packet belongs to.
func (p *Policy) Classify(t *Traits) int {
	class := 0
	for m := p.matcher; m != nil; {
		found := m.general.firstMatch(t, nil)
		if m.bySrc.Size() > 0 {
			list, _ := m.bySrc.Lookup(t.Src)
			found = list.firstMatch(t, found)
		}
		if m.byDst.Size() > 0 {
			list, _ := m.byDst.Lookup(t.Dst)
			found = list.firstMatch(t, found)
		}
		// Some child always matches everything.
		class, m = int(found.class), found.below
	}
	return class
}

// firstMatch returns the earliest candidate that matches, if it comes before best.
func (list *candidate) firstMatch(t *Traits, best *candidate) *candidate {
	for ; list != nil; list = list.wider {
		for c := list; c != nil && (best == nil || c.class < best.class); c = c.next {
			if c.rule == nil || c.rule.matches(t) {
				best = c
			}
		}
	}
	return best
}

func (r *resolver) buildMatcher(parent int) *matcher {
	children := r.children[parent]
	if len(children) == 0 {
		return nil
	}
	m := new(matcher)
	// Backwards, so that adding at the front leaves every list in file order.
	for i := len(children) - 1; i >= 0; i-- {
		entry := candidate{class: int32(children[i]), below: r.buildMatcher(children[i])}
		rules := r.Classes[children[i]].rules
		if len(rules) == 0 {
			m.addGeneral(entry)
		}
		for _, entry.rule = range rules {
			m.add(entry)
		}
	}
	linkWider(&m.bySrc)
	linkWider(&m.byDst)
	r.warnUnreachable(parent, m)
	return m
}

func (m *matcher) addGeneral(entry candidate) {
	entry.next = m.general
	m.general = &entry
}

func (m *matcher) add(entry candidate) {
	r := entry.rule
	if r.asksOnlyOneAddress() {
		entry.rule = nil
	}
	switch {
	case !r.host.isAll():
		index(&m.bySrc, r.host, entry)
		index(&m.byDst, r.host, entry)
	case !r.src.isAll() && (r.dst.isAll() || narrowness(r.src) >= narrowness(r.dst)):
		index(&m.bySrc, r.src, entry)
	case !r.dst.isAll():
		index(&m.byDst, r.dst, entry)
	default:
		m.addGeneral(entry)
	}
}

func (r *rule) asksOnlyOneAddress() bool {
	asked := 0
	for _, set := range []addressSet{r.src, r.dst, r.host} {
		if !set.isAll() {
			asked++
		}
	}
	return asked == 1 && r.sport == nil && r.dport == nil && r.port == nil &&
		r.proto == nil && r.dscp == nil && r.vlan == nil && r.length == nil
}

// narrowness is the length of a set's shortest prefix. The narrower side makes the better index.
func narrowness(set addressSet) int {
	bits := 128
	for _, prefix := range set.only.Prefixes() {
		bits = min(bits, prefix.Bits())
	}
	return bits
}

func index(table *bart.Table[*candidate], set addressSet, entry candidate) {
	for _, prefix := range set.only.Prefixes() {
		added := entry
		added.next, _ = table.Get(prefix)
		table.Insert(prefix, &added)
	}
}

// linkWider lets one longest-prefix lookup reach every prefix that holds the address.
func linkWider(table *bart.Table[*candidate]) {
	for prefix, list := range table.All() {
		if prefix.Bits() > 0 {
			list.wider, _ = table.LookupPrefix(netip.PrefixFrom(prefix.Addr(), prefix.Bits()-1).Masked())
		}
	}
}
