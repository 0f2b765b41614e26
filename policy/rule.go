package policy

import "strings"

// rule is one table of a class's match.
type rule struct {
	conditions conditions
	items      int // in all of its lists
}

// conditions must all be met. No two have the same field.
type conditions []condition

// condition asks that a field's value be in a set. For a key such as host, one
// side's value is enough, and its negations are conditions on both sides.
type condition struct {
	field *field
	set
}

func (all conditions) match(t *Traits) bool {
	for i := range all {
		c := &all[i]
		var met bool
		switch f := c.field; {
		case c.numbers == nil && f.isEither():
			met = c.holds(f.either[0].trait, t) || c.holds(f.either[1].trait, t)
		case c.numbers == nil:
			met = c.holds(f.trait, t)
		// Numbers are the commonest, and are spared a call.
		case f.isEither():
			met = c.numbers.contains(f.either[1].trait.number(t)) || c.numbers.contains(f.either[0].trait.number(t))
		default:
			met = c.numbers.contains(f.trait.number(t))
		}
		if !met {
			return false
		}
	}
	return true
}

// holds tries addresses or patterns.
func (c *condition) holds(at trait, t *Traits) bool {
	switch at.storage {
	case inAddress:
		return c.addresses.contains(at.address(t))
	case inString:
		return c.patterns.contains(absent, at.text(t))
	}
	return c.patterns.contains(at.number(t), "")
}

// on returns the values of the field that the conditions accept.
func (all conditions) on(f *field) set {
	for i := range all {
		if all[i].field == f {
			return all[i].set
		}
	}
	return set{}
}

// narrow adds a condition.
func (all *conditions) narrow(f *field, to set) {
	for i := range *all {
		if c := &(*all)[i]; c.field == f {
			c.set = c.intersect(to)
			return
		}
	}
	switch {
	case to.isAll():
	case to.numbers != nil: // the quickest to try
		*all = append(conditions{{f, to}}, *all...)
	default:
		*all = append(*all, condition{f, to})
	}
}

func (r *resolver) readMatch(s *section, class *Class) {
	for _, written := range s.match {
		parsed := new(rule)
		for _, f := range fields {
			items, ok := written[f.key]
			if !ok {
				continue
			}
			if f.inContext {
				r.uses(f.key)
			}
			if f.prepare != nil {
				f, items = f.prepare(r, f, items)
			}
			r.fail(parsed.add(f, items))
		}
		class.rules = append(class.rules, parsed)
	}
}

func (r *rule) add(f *field, items setting) error {
	wanted, allowed, err := f.syntax.list(items)
	r.conditions.narrow(f, wanted)
	for _, side := range f.sides() {
		r.conditions.narrow(side, allowed)
	}
	r.items += strings.Count(items.text(), ",") + 1
	return err
}
