package exempt

import (
	"encoding/binary"
	"slices"
)

const (
	// MaxDepth is how many steps the kernel takes for one packet. Doubling a list adds one.
	MaxDepth = 192
	// MaxSteps bounds the kernel's memory, at 32 bytes each. An address or a range takes two.
	MaxSteps = 1 << 19
	// maxWork bounds the time spent on rules that overlap in very many ways.
	maxWork = 1 << 23
)

// Search finds the first rule that a packet matches. Rules are grouped by the
// first field that they ask about, and each group is a tree of binary searches,
// field by field. A packet goes through every group, and its best rank wins.
// One tree for all would grow with the product of the groups' sizes.
type Search struct {
	Steps   []Step // each leads only to earlier ones; step 0 stands for the end, and the last is the first to take
	Classes []int  // the index in the policy of each class that is counted

	// Incomplete says that the rules were too many, so the later ones were left to the engine.
	Incomplete bool

	MTU  int // longer packets are left to the engine
	Cost func(ipLength int) int
}

// Step compares a field with a value.
type Step struct {
	Field          Field
	Value          Value
	Below, AtLeast uint32 // the next step; AtLeast, after a match

	// Of a match.
	Rank    uint32 // lower comes first in the policy
	Counter int    // an index in Classes, or Engine
}

// Compile makes the search for the rules of each IP version, which are in the policy's order.
func Compile(ipv4, ipv6 []Rule) *Search {
	for incomplete := false; ; incomplete = true {
		ipv4, ipv6 = upToLastExempt(ipv4), upToLastExempt(ipv6)
		if len(ipv4)+len(ipv6) == 0 {
			return &Search{Incomplete: incomplete}
		}
		b := builder{Search: &Search{Steps: []Step{{}}, Incomplete: incomplete}, depths: []int{0}, counters: map[int]int{Engine: Engine}}
		first := b.add(Step{Field: Version, Value: Value{Low: 6}, Below: b.groups(ipv4), AtLeast: b.groups(ipv6)})
		if !b.exhausted() && b.depths[first] <= MaxDepth {
			return b.Search
		}
		// No rule changes what those before it match, so any beginning of the list is right.
		ipv4, ipv6 = ipv4[:len(ipv4)/2], ipv6[:len(ipv6)/2]
	}
}

func upToLastExempt(rules []Rule) []Rule {
	for len(rules) > 0 && rules[len(rules)-1].Class == Engine {
		rules = rules[:len(rules)-1]
	}
	return rules
}

type builder struct {
	*Search
	depths   []int       // of each step: the most that a packet can take from there
	counters map[int]int // by class
	work     int

	// Of the IP version in hand.
	rules []Rule
	ranks []uint32

	// Of the group in hand.
	nextGroup uint32
	matches   map[uint32]uint32 // steps, by rank
	searches  map[string]uint32 // steps, by field and candidates
}

func (b *builder) exhausted() bool { return b.work > maxWork || len(b.Steps) > MaxSteps }

func (b *builder) add(step Step) uint32 {
	b.Steps = append(b.Steps, step)
	b.depths = append(b.depths, 1+max(b.depths[step.Below], b.depths[step.AtLeast]))
	return uint32(len(b.Steps) - 1)
}

func (b *builder) groups(rules []Rule) uint32 {
	b.rules, b.ranks, b.nextGroup = rules, make([]uint32, len(rules)), 0
	var groups [Version + 1][]int32
	var rank uint32
	for i := range rules {
		// Neighbours of one class share a rank, and so their steps.
		if i > 0 && rules[i].Class != rules[i-1].Class {
			rank++
		}
		field := rules[i].firstAsked(0)
		b.ranks[i], groups[field] = rank, append(groups[field], int32(i))
	}
	for _, group := range groups {
		b.matches, b.searches = map[uint32]uint32{}, map[string]uint32{}
		b.nextGroup = b.decide(0, group)
	}
	return b.nextGroup
}

// decide returns the step that finds the first of the candidates, which have passed the fields before this one.
func (b *builder) decide(from Field, candidates []int32) uint32 {
	if len(candidates) == 0 || b.exhausted() {
		return b.nextGroup
	}
	field, key := Version, []byte{}
	for i, rule := range candidates {
		asked := b.rules[rule].firstAsked(from)
		field, key = min(field, asked), binary.LittleEndian.AppendUint32(key, uint32(rule))
		if asked == Version { // it matches, so none after it matters
			candidates = candidates[:i+1]
			break
		}
	}
	b.work += len(candidates)
	if field == Version {
		return b.match(candidates[0])
	}
	key = append(key, byte(field))
	step, known := b.searches[string(key)]
	if !known {
		step = b.bisect(field, b.intervals(field, candidates))
		b.searches[string(key)] = step
	}
	return step
}

func (b *builder) match(rule int32) uint32 {
	rank, class := b.ranks[rule], b.rules[rule].Class
	if _, known := b.counters[class]; !known {
		b.counters[class], b.Classes = len(b.Classes), append(b.Classes, class)
	}
	if b.matches[rank] == 0 {
		b.matches[rank] = b.add(Step{Field: Matched, Rank: rank, Counter: b.counters[class], AtLeast: b.nextGroup})
	}
	return b.matches[rank]
}

// interval is the values from first up to the next interval's, which all lead to one step.
type interval struct {
	first Value
	step  uint32
}

// intervals sweeps over a field's values, and decides among the candidates that accept each.
func (b *builder) intervals(field Field, candidates []int32) (all []interval) {
	type edge struct {
		at   Value
		rule int32
	}
	var edges []edge
	var accepting []int32
	for _, rule := range candidates {
		ranges := b.rules[rule].Ranges[field]
		if ranges == nil {
			accepting = append(accepting, rule)
		}
		if b.work += len(ranges); b.exhausted() {
			return []interval{{}}
		}
		for _, r := range ranges {
			if edges = append(edges, edge{r.First, rule}); r.Last != maxValue {
				edges = append(edges, edge{r.Last.next(), rule})
			}
		}
	}
	slices.SortFunc(edges, func(a, b edge) int { return a.at.compare(b.at) })

	for at := (Value{}); ; at = edges[0].at {
		for ; len(edges) > 0 && edges[0].at == at; edges = edges[1:] {
			if i, found := slices.BinarySearch(accepting, edges[0].rule); found {
				accepting = slices.Delete(accepting, i, i+1)
			} else {
				accepting = slices.Insert(accepting, i, edges[0].rule)
			}
		}
		if step := b.decide(field+1, accepting); len(all) == 0 || step != all[len(all)-1].step {
			all = append(all, interval{at, step})
		}
		if len(edges) == 0 || b.exhausted() {
			return all
		}
	}
}

func (b *builder) bisect(field Field, intervals []interval) uint32 {
	half := len(intervals) / 2
	if half == 0 {
		return intervals[0].step
	}
	return b.add(Step{Field: field, Value: intervals[half].first, Below: b.bisect(field, intervals[:half]), AtLeast: b.bisect(field, intervals[half:])})
}
