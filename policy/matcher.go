package policy

import (
	"math"
	"net/netip"
	"slices"
)

// matcher finds the first of one class's children that a packet matches. Each rule
// is filed under the condition that tells it best from the others, so their number
// hardly matters. Rules with no such condition are tried in turn.
type matcher struct {
	indexes []*index
	general candidates
}

// candidate is a rule that may match.
type candidate struct {
	class int32      // lower comes first in the file
	rest  conditions // what finding it has not proved
	below *matcher   // for the class's own children
}

// candidates is a list in file order.
type candidates struct {
	list  []candidate
	wider *candidates // those of the next shorter prefix
}

// Classify returns the index in Classes of the leaf that a packet belongs to.
func (p *Policy) Classify(t *Traits) int {
	class := 0
	for m := p.matcher; m != nil; {
		var found *candidate
		for _, index := range m.indexes {
			key := index.field.keyOf(t)
			if filed, ok := index.table.Lookup(key); ok {
				found = filed.firstMatch(t, found)
			}
		}
		// Some child always matches everything.
		found = m.general.firstMatch(t, found)
		class, m = int(found.class), found.below
	}
	return class
}

// firstMatch returns the earliest candidate that matches, if it comes before best.
func (filed *candidates) firstMatch(t *Traits, best *candidate) *candidate {
	for ; filed != nil; filed = filed.wider {
		for i := range filed.list {
			c := &filed.list[i]
			if best != nil && c.class >= best.class {
				break
			}
			if len(c.rest) == 0 || c.rest.match(t) {
				best = c
				break
			}
		}
	}
	return best
}

// Up to this many rules, trying each is quicker than looking up a number.
const fewRules = 8

// add leaves out of a long list what an early candidate would always take first,
// since overlapping ranges with the same protocol can make thousands of those.
func (filed *candidates) add(entry candidate) {
	if len(filed.list) > fewRules && slices.ContainsFunc(filed.list[:fewRules], func(c candidate) bool {
		return slices.EqualFunc(c.rest, entry.rest, sameNumbers)
	}) {
		return
	}
	filed.list = append(filed.list, entry)
}

func sameNumbers(a, b condition) bool {
	return a.field == b.field && a.numbers != nil && slices.Equal(a.numbers, b.numbers)
}

func (r *resolver) buildMatcher(parent int) *matcher {
	children := r.children[parent]
	if len(children) == 0 {
		return nil
	}
	siblings := census{uses: map[use]int{}}
	for _, child := range children {
		for _, rule := range r.Classes[child].rules {
			siblings.count(rule)
		}
	}
	m := new(matcher)
	for _, child := range children {
		below := r.buildMatcher(child)
		for _, rule := range r.Classes[child].effectiveRules() {
			m.add(candidate{int32(child), rule.conditions, below}, &siblings)
		}
	}
	for _, index := range m.indexes {
		index.linkWider()
	}
	r.warnUnreachable(parent, m)
	return m
}

func (m *matcher) add(entry candidate, siblings *census) {
	best, prefixes, exact := siblings.bestCondition(entry.rest)
	if best < 0 {
		m.general.list = append(m.general.list, entry)
		return
	}
	sides := entry.rest[best].field.sides()
	if exact {
		entry.rest = slices.Concat(entry.rest[:best], entry.rest[best+1:])
	}
	for _, side := range sides {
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

// census counts how many of the rules of one class's children begin with each value.
type census struct {
	rules int
	uses  map[use]int
}

type use struct {
	field *field
	first netip.Addr
}

func (s *census) count(r *rule) {
	s.rules++
	for _, c := range r.conditions {
		if first, ok := c.firstKey(); ok {
			s.uses[use{c.field, first}]++
		}
	}
}

// bestCondition returns the one that leaves a packet the fewest rules to try, and where to file it; or -1.
func (s *census) bestCondition(all conditions) (best int, prefixes []netip.Prefix, exact bool) {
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
