package match

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
)

// matcher finds the first of one class's children that a packet matches. Each rule
// is filed under the condition that tells it best from the others, so their number
// hardly matters. Rules with no such condition are tried in turn.
type matcher struct {
	indexes []*index
	general *candidate
}

// candidate is a rule that may match, in a list in file order.
type candidate struct {
	class int32       // lower comes first in the file
	rest  *conditions // what finding it has not proved; nil for nothing
	below *matcher    // for the class's own children
	next  *candidate  // of the same prefix

	// Only the first of a list has these.
	wider *candidate // the list of the next shorter prefix
	last  *candidate
}

// firstMatch never returns nil, since some child always matches everything.
func (m *matcher) firstMatch(t *Traits) *candidate {
	found := m.general.firstMatch(t, nil)
	for _, index := range m.indexes {
		var list *candidate
		if f := index.field; f.slot.isAddress() {
			list, _ = index.table.Lookup(t.address(f.slot))
		} else {
			list, _ = index.table.Lookup(numberKey(t.number(f), f.syntax.bits, 0))
		}
		found = list.firstMatch(t, found)
	}
	return found
}

// firstMatch returns the earliest candidate that matches, if it comes before best.
func (list *candidate) firstMatch(t *Traits, best *candidate) *candidate {
	for ; list != nil; list = list.wider {
		for c := list; c != nil && (best == nil || c.class < best.class); c = c.next {
			if c.rest == nil || c.rest.match(t) {
				best = c
			}
		}
	}
	return best
}

// Up to this many rules, trying each is quicker than looking up a number.
const fewRules = 8

// with returns the list with the entry at its end. It leaves out of a long list what an early
// candidate would always take first, since overlapping ranges can make thousands of those.
func (list *candidate) with(entry candidate) *candidate {
	length, shadowed := 0, false
	for c := list; c != nil && length < fewRules; c = c.next {
		length, shadowed = length+1, shadowed || c.rest == entry.rest
	}
	if shadowed && length == fewRules {
		return list
	}
	added := new(entry)
	if list == nil {
		list = added
	} else {
		list.last.next = added
	}
	list.last = added
	return list
}

func (m *matcher) add(entry candidate, all conditions, siblings *ruleCounts) {
	best, prefixes, exact := siblings.bestCondition(all)
	rest := all
	if exact {
		rest = slices.Concat(all[:best], all[best+1:])
	}
	if entry.rest = siblings.share(rest); best < 0 {
		m.general = m.general.with(entry)
		return
	}
	for _, side := range all[best].field.sides() {
		if m.indexOf(side) == nil {
			m.indexes = append(m.indexes, &index{field: side})
		}
		m.indexOf(side).add(prefixes, entry)
	}
}

func (m *matcher) indexOf(f *field) *index {
	for _, index := range m.indexes {
		if index.field == f {
			return index
		}
	}
	return nil
}

// ruleCounts counts how many of the rules of one class's children begin with each value.
type ruleCounts struct {
	rules  int
	uses   map[use]int
	shared map[string]*conditions
}

type use struct {
	field *field
	first netip.Addr
}

func (s *ruleCounts) count(r *Rule) {
	if len(r.conditions) > 0 {
		s.rules++
	}
	for _, c := range r.conditions {
		if first, ok := c.firstKey(); ok {
			s.uses[use{c.field, first}]++
		}
	}
}

// share returns one copy for all rules that ask the same, which then stays in the processor's cache.
func (s *ruleCounts) share(all conditions) *conditions {
	if len(all) == 0 {
		return nil
	}
	var key []byte
	for _, c := range all {
		if c.patterns != nil {
			return &all
		}
		key = fmt.Appendf(key, "%s%v", c.field.key, c.numbers)
		if !c.addresses.isAll() {
			key = fmt.Append(key, c.keyRanges())
		}
	}
	if s.shared[string(key)] == nil {
		s.shared[string(key)] = &all
	}
	return s.shared[string(key)]
}

// bestCondition returns the one that leaves a packet the fewest rules to try, and where to file it; or -1.
func (s *ruleCounts) bestCondition(all conditions) (best int, prefixes []netip.Prefix, exact bool) {
	best, fewest := -1, math.Inf(1)
	for i, c := range all {
		first, ok := c.firstKey()
		if !ok || c.numbers != nil && s.rules <= fewRules {
			continue
		}
		own, isExact := c.prefixes()
		// Those that name the same value, and as many more as a set this wide is likely to overlap.
		if rivals := float64(s.uses[use{c.field, first}]) + math.Ldexp(float64(s.rules), -shortest(own)); rivals < fewest {
			best, fewest, prefixes, exact = i, rivals, own, isExact
		}
	}
	return best, prefixes, exact
}
