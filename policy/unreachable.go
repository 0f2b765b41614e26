package policy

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
func (r *resolver) warnUnreachable(parent int, m *matcher) {
	for _, index := range r.children[parent] {
		class := &r.Classes[index]
		if class.implied {
			continue
		}
		why := ""
		for _, own := range class.effectiveRules() {
			if why = r.whyUnreachable(index, own, m); why == "" {
				break
			}
		}
		if why != "" {
			r.warn(class.source.at.errorf("class %q can never match: %s", class.Name, why))
		}
	}
}

func (c *Class) effectiveRules() []*rule {
	if len(c.rules) == 0 {
		return []*rule{{}}
	}
	return c.rules
}

// whyUnreachable returns "" unless it can prove that the rule gets no packet.
func (r *resolver) whyUnreachable(index int, own *rule, m *matcher) string {
	if own.isImpossible() {
		return "no packet can meet all of its conditions"
	}
	if r.comparedItems > maxComparedItems {
		return ""
	}
	anyOf := func(rules []*rule, holds func(*rule) bool) bool {
		return slices.ContainsFunc(rules, func(other *rule) bool {
			r.comparedItems += (own.items + 1) * (other.items + 1)
			return holds(other)
		})
	}
	for above := r.Classes[index].Parent; above > 0; above = r.Classes[above].Parent {
		rules := r.Classes[above].effectiveRules()
		if len(rules) <= maxCompared && !anyOf(rules, own.overlaps) {
			return fmt.Sprintf("its conditions contradict those of %q above it", r.Classes[above].Name)
		}
	}
	for _, list := range m.listsThatMayCover(own) {
		for ; list != nil; list = list.wider {
			previous := int32(0)
			for c, compared := list, 0; c != nil && int(c.class) < index && compared < maxCompared; c, compared = c.next, compared+1 {
				if c.class == previous {
					continue
				}
				previous = c.class
				earlier := &r.Classes[c.class]
				rules := earlier.effectiveRules()
				if anyOf(rules[:min(len(rules), maxCompared)], own.isCoveredBy) {
					return fmt.Sprintf("%q on line %d takes its packets first; put the narrower class before the wider", earlier.Name, earlier.source.at.line)
				}
			}
		}
	}
	return ""
}

// listsThatMayCover uses that a rule which covers own matches every address of it, such as the first.
func (m *matcher) listsThatMayCover(own *rule) []*candidate {
	lists := []*candidate{m.general}
	for _, set := range []addressSet{own.src, own.dst, own.host} {
		if !set.isAll() {
			first := set.only.Ranges()[0].From()
			bySrc, _ := m.bySrc.Lookup(first)
			byDst, _ := m.byDst.Lookup(first)
			lists = append(lists, bySrc, byDst)
		}
	}
	return lists
}

func (r *rule) isImpossible() bool {
	needsPorts := !r.sport.contains(NoPort) || !r.dport.contains(NoPort) || !r.port.contains(NoPort)
	oneVersion := r.src.reaches(everyIPv4) && r.dst.reaches(everyIPv4) || r.src.reaches(everyIPv6) && r.dst.reaches(everyIPv6)
	return !oneVersion ||
		r.host.intersect(r.src).isEmpty() && r.host.intersect(r.dst).isEmpty() ||
		r.port.intersect(r.sport).isEmpty() && r.port.intersect(r.dport).isEmpty() ||
		needsPorts && r.proto.intersect(protosWithPorts).isEmpty() ||
		slices.ContainsFunc([]numberSet{r.sport, r.dport, r.proto, r.dscp, r.vlan, r.length}, numberSet.isEmpty)
}

// overlaps may say yes wrongly, but never no.
func (r *rule) overlaps(other *rule) bool {
	both := rule{
		src: r.src, dst: r.dst, host: r.host,
		sport: r.sport.intersect(other.sport), dport: r.dport.intersect(other.dport), port: r.port,
		proto: r.proto.intersect(other.proto), dscp: r.dscp.intersect(other.dscp),
		vlan: r.vlan.intersect(other.vlan), length: r.length.intersect(other.length),
	}
	return r.src.overlaps(other.src) && r.dst.overlaps(other.dst) && !both.isImpossible()
}

// isCoveredBy may say no wrongly, but never yes.
func (r *rule) isCoveredBy(wide *rule) bool {
	return wide.src.covers(r.src) && wide.dst.covers(r.dst) &&
		(wide.host.covers(r.host) || wide.host.covers(r.src) || wide.host.covers(r.dst)) &&
		wide.sport.covers(r.sport) && wide.dport.covers(r.dport) &&
		(wide.port.covers(r.port) || wide.port.covers(r.sport) || wide.port.covers(r.dport)) &&
		wide.proto.covers(r.proto) && wide.dscp.covers(r.dscp) &&
		wide.vlan.covers(r.vlan) && wide.length.covers(r.length)
}
