package match

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"sluice/policy/internal/document"
	"sluice/policy/internal/units"
	"sluice/policy/internal/words"
)

// span is the numbers from low to high, both included.
type span struct{ low, high int64 }

// numberSet is sorted spans that do not touch. A nil set holds every number.
type numberSet []span

func newNumberSet(spans []span) numberSet {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.low, b.low) })
	set := numberSet{}
	for _, s := range spans {
		if last := len(set) - 1; last >= 0 && s.low <= set[last].high+1 {
			set[last].high = max(set[last].high, s.high)
		} else {
			set = append(set, s)
		}
	}
	return set
}

var everyNumber = numberSet{{absent, 1 << 62}}

func (set numberSet) contains(n int64) bool {
	if set == nil {
		return true
	}
	for len(set) > 1 {
		if half := len(set) / 2; n < set[half].low {
			set = set[:half]
		} else {
			set = set[half:]
		}
	}
	return len(set) == 1 && set[0].low <= n && n <= set[0].high
}

func (set numberSet) isEmpty() bool { return set != nil && len(set) == 0 }

func (set numberSet) complement() numberSet {
	gaps, next := numberSet{}, everyNumber[0].low
	if set == nil {
		return gaps
	}
	for _, s := range set {
		if s.low > next {
			gaps = append(gaps, span{next, s.low - 1})
		}
		next = s.high + 1
	}
	if next <= everyNumber[0].high {
		gaps = append(gaps, span{next, everyNumber[0].high})
	}
	return gaps
}

func (set numberSet) intersect(other numberSet) numberSet {
	if set == nil {
		return other
	}
	if other == nil {
		return set
	}
	return newNumberSet(slices.Concat(set.complement(), other.complement())).complement()
}

func (set numberSet) covers(other numberSet) bool {
	return set == nil || other.intersect(set.complement()).isEmpty()
}

// numberKind is how the items of one match key are written.
type numberKind struct {
	most  int64
	named func(word string) []span // nil if the word is no name
	hint  string
}

var (
	portKind   = numberKind{most: 65535, hint: `a port from 0 to 65535 or a range such as "5060-5061"`}
	vlanKind   = numberKind{most: 4095, hint: `a VLAN from 0 (untagged) to 4095 or a range such as "10-19"`}
	lengthKind = numberKind{most: 1 << 20, hint: `an IP length in bytes or a range such as "0-128"`}
	protoKind  = numberKind{most: 255, hint: "a protocol such as tcp, udp or icmp, or a number from 0 to 255",
		named: func(word string) []span { return protoByName[strings.ToLower(word)] }}
	dscpKind = numberKind{most: units.MaxDSCP, hint: "a DSCP such as EF or AF11, or a number from 0 to 63",
		named: func(word string) []span {
			if dscp, err := units.ParseDSCP(word); err == nil {
				return []span{{int64(dscp), int64(dscp)}}
			}
			return nil
		}}
)

var protoByName = map[string][]span{
	"icmp": {{1, 1}, {58, 58}}, // of either IP version, as every other key is
	"igmp": {{2, 2}}, "ipip": {{4, 4}}, "tcp": {{6, 6}}, "udp": {{17, 17}}, "dccp": {{33, 33}},
	"gre": {{47, 47}}, "esp": {{50, 50}}, "icmpv6": {{58, 58}}, "ospf": {{89, 89}},
	"vrrp": {{112, 112}}, "l2tp": {{115, 115}}, "sctp": {{132, 132}}, "udplite": {{136, 136}},
}

var protosWithPorts = numberSet{{6, 6}, {17, 17}, {33, 33}, {132, 132}, {136, 136}}

func (kind numberKind) parse(item string) ([]span, error) {
	if spans := kind.parseOne(item); spans != nil {
		return spans, nil
	}
	from, to, _ := strings.Cut(item, "-")
	low, high := kind.parseOne(from), kind.parseOne(to)
	if len(low) != 1 || len(high) != 1 {
		return nil, fmt.Errorf("%q is not %s", item, kind.hint)
	}
	if low[0].low > high[0].high {
		return nil, fmt.Errorf("%q runs backwards; put the lower end first", item)
	}
	return []span{{low[0].low, high[0].high}}, nil
}

func (kind numberKind) parseOne(word string) []span {
	if number, err := words.ParseInteger(word, 0, kind.most); err == nil {
		return []span{{number, number}}
	}
	if kind.named == nil {
		return nil
	}
	return kind.named(strings.TrimSpace(word))
}

func (kind numberKind) syntax() *syntax {
	return &syntax{list: numberList(kind.parse), one: kind.parseValue, bits: bits.Len64(uint64(kind.most))}
}

// numberList returns the list of a syntax whose items are spans.
func numberList(parse func(item string) ([]span, error)) func(document.Setting) (wanted, allowed set, err error) {
	return func(s document.Setting) (wanted, allowed set, err error) {
		plain, negated, err := parseItems(s, parse)
		if len(plain) > 0 {
			wanted.numbers = newNumberSet(plain)
		}
		if len(negated) > 0 {
			allowed.numbers = newNumberSet(negated).complement()
		}
		return wanted, allowed, err
	}
}

func (kind numberKind) parseValue(word string) (traitValue, error) {
	spans := kind.parseOne(word)
	if spans == nil {
		return traitValue{}, fmt.Errorf("%q is not one value from 0 to %d, or its name", word, kind.most)
	}
	return traitValue{number: spans[0].low}, nil
}
