package match

import (
	"encoding/binary"
	"net/netip"

	"github.com/gaissmai/bart"
	"go4.org/netipx"
)

// index finds rules by the value of one field, in a prefix table. A number is
// filed as the address that begins with its bits.
type index struct {
	field *field
	table bart.Table[*candidate]
}

func (x *index) add(prefixes []netip.Prefix, entry candidate) {
	for _, prefix := range prefixes {
		list, _ := x.table.Get(prefix)
		if longer := list.with(entry); list == nil {
			x.table.Insert(prefix, longer)
		}
	}
}

// linkWider lets one longest-prefix lookup reach every prefix that holds the key.
func (x *index) linkWider() {
	for prefix, list := range x.table.All() {
		if prefix.Bits() > 0 {
			list.wider, _ = x.table.LookupPrefix(netip.PrefixFrom(prefix.Addr(), prefix.Bits()-1).Masked())
		}
	}
}

// numberKey returns the address that has the number's bits and then those of fill; for absent, the zero address.
func numberKey(number int64, bits int, fill uint64) netip.Addr {
	if number>>bits != 0 {
		return netip.Addr{}
	}
	var key [16]byte
	binary.BigEndian.PutUint64(key[:], uint64(number)<<(64-bits)|fill>>bits)
	if bits <= 32 {
		return netip.AddrFrom4([4]byte(key[:]))
	}
	binary.BigEndian.PutUint64(key[8:], fill)
	return netip.AddrFrom16(key)
}

// keyRanges returns the condition's values as keys, or none if it cannot be indexed.
func (c *condition) keyRanges() (ranges []netipx.IPRange) {
	if !c.addresses.isAll() {
		return c.addresses.only.Ranges()
	}
	if c.holdsAbsent() {
		return nil
	}
	for _, s := range c.numbers {
		ranges = append(ranges, netipx.IPRangeFrom(numberKey(s.low, c.field.syntax.bits, 0), numberKey(s.high, c.field.syntax.bits, ^uint64(0))))
	}
	return ranges
}

func (c *condition) firstKey() (key netip.Addr, ok bool) {
	ranges := c.keyRanges()
	if len(ranges) == 0 {
		return netip.Addr{}, false
	}
	return ranges[0].From(), true
}

// A range of addresses can take 254 prefixes. One that takes many is filed under
// a few that hold a little more, and is checked when it is found.
const (
	maxExactPrefixes = 8
	roundedBits      = 3 // how much longer than the range's shortest a prefix may then be
)

// prefixes returns some that hold all of the condition's keys, and whether they hold no others.
func (c *condition) prefixes() (all []netip.Prefix, exact bool) {
	var buffer [256]netip.Prefix
	exact = true
	for _, r := range c.keyRanges() {
		parts := r.AppendPrefixes(buffer[:0])
		if len(parts) > maxExactPrefixes && c.numbers == nil {
			bits := min(shortest(parts)+roundedBits, r.From().BitLen())
			first, last := netip.PrefixFrom(r.From(), bits), netip.PrefixFrom(r.To(), bits)
			parts, exact = netipx.IPRangeFrom(first.Masked().Addr(), netipx.PrefixLastIP(last)).AppendPrefixes(buffer[:0]), false
		}
		all = append(all, parts...)
	}
	return all, exact
}

func shortest(prefixes []netip.Prefix) int {
	bits := 128
	for _, prefix := range prefixes {
		bits = min(bits, prefix.Bits())
	}
	return bits
}
