package match

import (
	"fmt"
	"slices"
)

// So that a huge file loads in linear time, each rule is compared with only so many
// earlier ones, and comparing ends after so many pairs of their items in all.
const (
	maxCompared      = 256
	maxComparedItems = 10_000_000
)

// warnUnreachable warns of each child of the class that no packet can reach.
func (b *builder) warnUnreachable(parent *Node) {
	for _, class := range parent.Children {
		if class.Implied || class.Listed {
			continue
		}
		why := ""
		for _, own := range class.Rules {
			if why = b.whyUnreachable(class, own); why == "" {
				break
			}
		}
		if why != "" {
			b.warnings = append(b.warnings, class.At.Errorf("class %q can never match: %s", class.Name, why))
		}
	}
}

// whyUnreachable returns "" unless it can prove that the rule gets no packet.
func (b *builder) whyUnreachable(class *Node, own *Rule) string {
	if own.conditions.areImpossible() {
		return "no packet can meet all of its conditions"
	}
	if b.comparedItems > maxComparedItems {
		return ""
	}
	anyOf := func(rules []*Rule, holds func(*Rule) bool, ifTooSlow bool) bool {
		return slices.ContainsFunc(rules, func(other *Rule) bool {
			if b.comparedItems += int64(own.items+1) * int64(other.items+1); b.comparedItems > maxComparedItems {
				return ifTooSlow
			}
			return holds(other)
		})
	}
	for above := class.parent; above.parent != nil; above = above.parent {
		if rules := above.Rules; !above.Listed && len(rules) > 0 && len(rules) <= maxCompared && !anyOf(rules, own.overlaps, true) {
			return fmt.Sprintf("its conditions contradict those of %q above it", above.Name)
		}
	}
	for _, list := range class.parent.matcher.listsThatMayCover(own) {
		for ; list != nil; list = list.wider {
			previous := int32(0)
			for c, compared := list, 0; c != nil && int(c.class) < class.Class && compared < maxCompared; c, compared = c.next, compared+1 {
				if c.class == previous {
					continue
				}
				previous = c.class
				earlier := b.nodes[c.class]
				rules := earlier.Rules
				if anyOf(rules[:min(len(rules), maxCompared)], own.isCoveredBy, false) {
					return fmt.Sprintf("%q on line %d takes its packets first; put the narrower class before the wider", earlier.Name, earlier.At.Line)
				}
			}
		}
	}
	return ""
}

// listsThatMayCover uses that a rule which covers own matches every value of it, such as the first.
func (m *matcher) listsThatMayCover(own *Rule) []*candidate {
	lists := []*candidate{m.general}
	for _, c := range own.conditions {
		first, ok := c.firstKey()
		if index := m.indexOf(c.field.sides()[0]); ok && index != nil {
			list, _ := index.table.Lookup(first)
			lists = append(lists, list)
		}
	}
	return lists
}

// areImpossible may say no wrongly, but never yes.
func (all conditions) areImpossible() bool {
	src, dst := all.on(srcField).addresses, all.on(dstField).addresses
	oneVersion := src.reaches(everyIPv4) && dst.reaches(everyIPv4) || src.reaches(everyIPv6) && dst.reaches(everyIPv6)
	return !oneVersion || slices.ContainsFunc(all, func(c condition) bool {
		f := c.field
		return c.isEmpty() ||
			f.isEither() && c.intersect(all.on(f.either[0])).isEmpty() && c.intersect(all.on(f.either[1])).isEmpty() ||
			f.protos != nil && !c.holdsAbsent() && all.on(protoField).numbers.intersect(f.protos).isEmpty()
	})
}

// overlaps may say yes wrongly, but never no.
func (r *Rule) overlaps(other *Rule) bool {
	both := slices.Clone(r.conditions)
	for _, c := range other.conditions {
		switch {
		case c.field.isEither(): // each rule may be met by another side
		case c.addresses.isAll():
			both.narrow(c.field, c.set)
		case !c.addresses.overlaps(both.on(c.field).addresses): // much quicker than intersecting them
			return false
		}
	}
	return !both.areImpossible()
}

// isCoveredBy may say no wrongly, but never yes.
func (r *Rule) isCoveredBy(wide *Rule) bool {
	for _, c := range wide.conditions {
		covers := func(f *field) bool { return c.covers(r.conditions.on(f)) }
		if f := c.field; !covers(f) && (!f.isEither() || !slices.ContainsFunc(f.either[:], covers)) {
			return false
		}
	}
	return true
}
