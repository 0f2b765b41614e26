package policy

import (
	"fmt"
	"net/netip"
	"strings"

	"go4.org/netipx"
)

// addressSet holds addresses of both IP versions. The zero value holds every address.
type addressSet struct{ only *netipx.IPSet }

var (
	everyIPv4 = netip.MustParsePrefix("0.0.0.0/0")
	everyIPv6 = netip.MustParsePrefix("::/0")
)

func (set addressSet) isAll() bool { return set.only == nil }

func (set addressSet) isEmpty() bool { return !set.reaches(everyIPv4) && !set.reaches(everyIPv6) }

func (set addressSet) contains(addr netip.Addr) bool { return set.isAll() || set.only.Contains(addr) }

func (set addressSet) reaches(prefix netip.Prefix) bool {
	return set.isAll() || set.only.OverlapsPrefix(prefix)
}

func (set addressSet) overlaps(other addressSet) bool {
	return set.isAll() || other.isAll() || set.only.Overlaps(other.only)
}

func (set addressSet) covers(other addressSet) bool {
	if set.isAll() || other.isAll() {
		return set.isAll()
	}
	for _, r := range other.only.Ranges() {
		if !set.only.ContainsRange(r) {
			return false
		}
	}
	return true
}

func (set addressSet) intersect(other addressSet) addressSet {
	if set.isAll() {
		return other
	}
	if other.isAll() {
		return set
	}
	var builder netipx.IPSetBuilder
	builder.AddSet(set.only)
	builder.Intersect(other.only)
	return finish(&builder)
}

func newAddressSet(ranges []netipx.IPRange, complement bool) addressSet {
	if len(ranges) == 0 {
		return addressSet{}
	}
	var builder netipx.IPSetBuilder
	for _, r := range ranges {
		builder.AddRange(r)
	}
	if complement {
		builder.Complement()
	}
	return finish(&builder)
}

func finish(builder *netipx.IPSetBuilder) addressSet {
	set, _ := builder.IPSet() // it only reports invalid ranges, which parsing has refused
	return addressSet{set}
}

// parseAddressRange reads an address, a prefix, or two addresses joined by "-".
func parseAddressRange(item string) ([]netipx.IPRange, error) {
	var r netipx.IPRange
	switch text := withoutSpaces(item); {
	case strings.Contains(text, "%"): // a packet carries no zone
	case strings.Contains(text, "-"):
		r, _ = netipx.ParseIPRange(text)
	case strings.Contains(text, "/"):
		prefix, _ := netip.ParsePrefix(text)
		r = netipx.RangeOfPrefix(prefix)
	default:
		addr, _ := netip.ParseAddr(text)
		r = netipx.IPRangeFrom(addr, addr)
	}
	if !r.IsValid() {
		return nil, fmt.Errorf(`%q is not an address, a prefix or a range; write it as in "192.0.2.7", "2001:db8::/32" or "192.0.2.10-192.0.2.20"`, item)
	}
	return []netipx.IPRange{r}, nil
}

var addressSyntax = &syntax{
	list: func(s setting) (wanted, allowed set, err error) {
		plain, negated, err := parseItems(s, parseAddressRange)
		return set{addresses: newAddressSet(plain, false)}, set{addresses: newAddressSet(negated, true)}, err
	},
	one: func(word string) (traitValue, error) {
		address, err := netip.ParseAddr(word)
		return traitValue{address: address}, err
	},
}
