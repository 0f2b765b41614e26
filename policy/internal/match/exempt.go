package match

import (
	"slices"

	"sluice/internal/exempt"
)

// ExemptRules compiles the exempt classes for the kernel. Under NAT, the kernel does not see the
// inside host, which is the source of packets that are leaving and the destination of others.
func (tree *Tree) ExemptRules(nat, leaving bool) *exempt.Search {
	ipv4, ipv6 := &flattener{ipv4: true}, &flattener{}
	for _, f := range []*flattener{ipv4, ipv6} {
		f.children, f.room = map[*Node][]*Node{}, 4*exempt.MaxSteps
		if nat && leaving {
			f.hidden = []*field{srcField, sportField}
		} else if nat {
			f.hidden = []*field{dstField, dportField}
		}
		root := new(Node)
		if tree != nil {
			root = tree.root
		}
		f.findExempt(root)
		f.addClass(root, exempt.Rule{})
	}
	search := exempt.Compile(ipv4.rules, ipv6.rules)
	search.Incomplete = search.Incomplete || ipv4.room < 0 || ipv6.room < 0
	return search
}

// flattener turns the tree of classes into one list of rules, for one IP version.
type flattener struct {
	ipv4     bool
	hidden   []*field          // by NAT
	children map[*Node][]*Node // of each class with an exempt one below it, up to the last that leads to one
	rules    []exempt.Rule
	room     int // for more work, in ranges; nested lists multiply
}

// findExempt fills in children, and reports whether the class or one below it stays in the kernel.
func (f *flattener) findExempt(n *Node) bool {
	for i, child := range n.Children {
		if f.findExempt(child) {
			f.children[n] = n.Children[:i+1]
		}
	}
	return n.InKernel || f.children[n] != nil
}

// addClass lists the rules for the packets of a class, which have met within.
// If only the engine can tell whether they have, within's class is already Engine.
func (f *flattener) addClass(n *Node, within exempt.Rule) {
	if within.Class != exempt.Engine {
		for _, child := range f.children[n] {
			if child.Listed {
				break // only the engine knows a subscriber's addresses
			}
			for _, r := range child.Rules {
				f.addRule(child, within, r.conditions)
			}
		}
		within.Class = exempt.Engine
		if n.InKernel {
			within.Class = n.Class
		}
	}
	const ruleRoom = 4
	if f.room -= ruleRoom; f.room >= 0 {
		f.rules = append(f.rules, within)
	}
}

// addRule narrows within by each condition. One that either side may meet gives a rule for each.
func (f *flattener) addRule(n *Node, within exempt.Rule, rest conditions) {
	if len(rest) == 0 {
		f.addClass(n, within)
		return
	}
	sides := rest[0].field.sides()
	if len(sides) == 2 && slices.Contains(f.hidden, sides[0]) {
		sides = []*field{sides[1], sides[0]} // the hidden one leaves all that follow to the engine
	}
	for _, side := range sides {
		if f.room < 0 {
			return
		}
		narrowed := within
		if side.inKernel == nil || slices.Contains(f.hidden, side) {
			narrowed.Class = exempt.Engine
		} else {
			field := *side.inKernel
			ranges := f.ranges(field, rest[0].set)
			f.room -= len(ranges) + len(within.Ranges[field])
			if !narrowed.Narrow(field, ranges) {
				continue
			}
		}
		f.addRule(n, narrowed, rest[1:])
	}
}

func (f *flattener) ranges(field exempt.Field, values set) (ranges []exempt.Range) {
	if !values.addresses.isAll() {
		for _, r := range values.addresses.only.Ranges() {
			if r.From().Is4() == f.ipv4 {
				ranges = append(ranges, exempt.Range{First: exempt.AddressValue(r.From()), Last: exempt.AddressValue(r.To())})
			}
		}
	}
	var shift int64
	if field == exempt.SrcPort || field == exempt.DstPort {
		shift = -NoPort
	}
	for _, s := range values.numbers {
		if s.high+shift >= 0 {
			ranges = append(ranges, exempt.Range{First: exempt.Value{Low: uint64(max(s.low+shift, 0))}, Last: exempt.Value{Low: uint64(s.high + shift)}})
		}
	}
	return ranges
}
