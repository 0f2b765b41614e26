package policy

import (
	"encoding/binary"
	"math"
	"slices"

	"sluice/internal/sieve"
)

// Sieve describes the exempt classes for the daemon, which leaves their packets in the kernel.
func (p *Policy) Sieve() *sieve.Sieve {
	s := &sieve.Sieve{MTU: p.MTU, Cost: p.Overhead.Cost}
	// Backwards, so that each class knows what comes after it and below it.
	firstBelow := make([]*sieve.Step, len(p.Classes))
	for i := len(p.Classes) - 1; i > 0; i-- {
		class, matched := &p.Classes[i], firstBelow[i]
		if class.Exempt && !class.Rewrite && len(s.Classes) < sieve.MaxClasses {
			matched, s.Classes = &sieve.Step{Class: len(s.Classes)}, append(s.Classes, i)
		}
		next := &firstBelow[class.Parent]
		if len(class.rules) == 0 {
			*next = matched
		}
		for _, r := range class.rules {
			*next = r.ask(matched, *next)
		}
	}
	s.First = firstBelow[0]
	return s
}

// ask is matches, as steps.
func (r *rule) ask(yes, no *sieve.Step) *sieve.Step {
	on := map[string]set{}
	for _, c := range r.conditions {
		on[c.field.key] = c.set
	}
	if on["length"].numbers != nil {
		yes = nil // the kernel cannot tell the length of a tunnel's segments
	}
	yes = askAddress(on["host"].addresses, Source, yes, askAddress(on["host"].addresses, Destination, yes, no))
	yes = askAddress(on["src"].addresses, Source, askAddress(on["dst"].addresses, Destination, yes, no), no)
	yes = on["port"].numbers.ask(sieve.DstPort, yes, on["port"].numbers.ask(sieve.SrcPort, yes, no))
	yes = on["sport"].numbers.ask(sieve.SrcPort, on["dport"].numbers.ask(sieve.DstPort, yes, no), no)
	yes = on["dscp"].numbers.ask(sieve.DSCP, on["vlan"].numbers.ask(sieve.VLAN, yes, no), no)
	return on["proto"].numbers.ask(sieve.Proto, yes, no)
}

func (set numberSet) ask(field sieve.Field, yes, no *sieve.Step) *sieve.Step {
	if set == nil {
		return yes
	}
	for _, s := range set {
		if s.high != NoPort {
			no = sieve.Ask(field, uint32(max(s.low, 0)), uint32(min(s.high, math.MaxInt32-1)), yes, no)
		}
	}
	return no
}

func askAddress(set addressSet, side Side, yes, no *sieve.Step) *sieve.Step {
	if set.isAll() || yes == no {
		return yes
	}
	field4, field6 := sieve.Src4, sieve.Src6
	if side == Destination {
		field4, field6 = sieve.Dst4, sieve.Dst6
	}
	in4, in6 := no, no
	for _, r := range set.only.Ranges() {
		if from, to := r.From().AsSlice(), r.To().AsSlice(); r.From().Is4() {
			in4 = askBetween(field4, from, to, yes, in4)
		} else {
			in6 = askBetween(field6, from, to, yes, in6)
		}
	}
	return sieve.Ask(sieve.Version, 4, 4, in4, in6)
}

// askBetween compares an address with the ends of a range, 32 bits at a time.
func askBetween(field sieve.Field, from, to []byte, yes, no *sieve.Step) *sieve.Step {
	const wordBytes = 4
	low, high := binary.BigEndian.Uint32(from), binary.BigEndian.Uint32(to)
	from, to = from[wordBytes:], to[wordBytes:]
	least, most := make([]byte, len(from)), slices.Repeat([]byte{math.MaxUint8}, len(to))
	switch {
	case slices.Equal(from, least) && slices.Equal(to, most):
		return sieve.Ask(field, low, high, yes, no)
	case low == high:
		return sieve.Ask(field, low, low, askBetween(field+1, from, to, yes, no), no)
	}
	next := sieve.Ask(field, low, high, yes, no)
	if !slices.Equal(from, least) {
		next = sieve.Ask(field, low, low, askBetween(field+1, from, most, yes, no), next)
	}
	if !slices.Equal(to, most) {
		next = sieve.Ask(field, high, high, askBetween(field+1, least, to, yes, no), next)
	}
	return next
}
