package policy

import "slices"

// set is the values of one field that a rule accepts. A field's syntax fills the
// member that suits it. The zero value holds everything.
type set struct {
	numbers   numberSet
	addresses addressSet
	patterns  patternSet
}

func (s set) isAll() bool { return s.numbers == nil && s.addresses.isAll() && s.patterns == nil }

// isEmpty may say no wrongly, but never yes.
func (s set) isEmpty() bool { return s.numbers.isEmpty() || s.addresses.isEmpty() }

// holdsAbsent reports whether a packet that lacks the field may be in the set.
func (s set) holdsAbsent() bool {
	return s.numbers.contains(absent) && s.patterns.contains(absent, "")
}

func (s set) intersect(other set) set {
	return set{s.numbers.intersect(other.numbers), s.addresses.intersect(other.addresses), slices.Concat(s.patterns, other.patterns)}
}

// covers may say no wrongly, but never yes.
func (s set) covers(other set) bool {
	return s.addresses.covers(other.addresses) && s.numbers.covers(other.numbers) && s.patterns.covers(other.patterns)
}
