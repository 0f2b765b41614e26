// Package exempt turns a policy's rules into a search that the kernel can
// follow, to find exempt packets. It may leave any packet to the engine, which
// exempts it just the same.
package exempt

import (
	"cmp"
	"encoding/binary"
	"math"
	"net/netip"
)

// Field is a number in a packet's headers. The order is that of enum field in
// the eBPF source, with those that tell most rules apart first.
type Field uint32

// The fields.
const (
	Src Field = iota
	Dst
	SrcPort // one more than the port, or 0 if there is none
	DstPort
	DSCP
	VLAN
	Proto
	Version // asked once, by the first step; no rule has it
	Matched // no field: the step is reached when a rule has matched
)

// Value is a number wide enough for any field.
type Value struct{ High, Low uint64 }

var maxValue = Value{math.MaxUint64, math.MaxUint64}

// AddressValue returns an address as a number.
func AddressValue(addr netip.Addr) Value {
	bytes := addr.As16()
	if addr.Is4() {
		return Value{Low: uint64(binary.BigEndian.Uint32(bytes[12:]))}
	}
	return Value{binary.BigEndian.Uint64(bytes[:]), binary.BigEndian.Uint64(bytes[8:])}
}

func (v Value) compare(other Value) int {
	return cmp.Or(cmp.Compare(v.High, other.High), cmp.Compare(v.Low, other.Low))
}

func (v Value) next() Value {
	if v.Low++; v.Low == 0 {
		v.High++
	}
	return v
}

// Range is the values from First to Last, both included.
type Range struct{ First, Last Value }

// Engine is the class of a rule whose packets must go to the engine.
const Engine = -1

// Rule matches a packet whose every field lies in one of that field's ranges.
type Rule struct {
	Ranges [Version][]Range // sorted and apart; nil for any value
	Class  int              // an index in the policy, or Engine
}

// Narrow adds a condition, and reports whether any packet can still match.
func (r *Rule) Narrow(field Field, ranges []Range) bool {
	if r.Ranges[field] != nil {
		ranges = intersect(r.Ranges[field], ranges)
	}
	r.Ranges[field] = ranges
	return len(ranges) > 0
}

func intersect(a, b []Range) (both []Range) {
	for len(a) > 0 && len(b) > 0 {
		if b[0].Last.compare(a[0].Last) < 0 {
			a, b = b, a
		}
		common := a[0]
		if b[0].First.compare(common.First) > 0 {
			common.First = b[0].First
		}
		if common.First.compare(common.Last) <= 0 {
			both = append(both, common)
		}
		a = a[1:]
	}
	return both
}

// firstAsked returns the first field, from this one on, that the rule asks about, or Version if there is none.
func (r *Rule) firstAsked(from Field) Field {
	for from < Version && r.Ranges[from] == nil {
		from++
	}
	return from
}
