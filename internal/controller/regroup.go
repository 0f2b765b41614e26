package controller

import (
	"cmp"
	"net/netip"
	"slices"
)

// Scope is the quota that a record was counted against, and how addresses were told apart.
type Scope struct {
	Size int64 `json:"size"`
	Each bool  `json:"each,omitempty"`
	// The prefix lengths that the addresses stand for.
	IPv4 int `json:"each_ipv4,omitempty"`
	IPv6 int `json:"each_ipv6,omitempty"`
}

func (t Scope) bits(address netip.Addr) int {
	if address.Is4() {
		return cmp.Or(t.IPv4, 32)
	}
	return cmp.Or(t.IPv6, 128)
}

// regroup puts a record under a scope, and reports whether that is new. Addresses that now count as one add up.
// Where a group is split, nobody knows which part sent what, so each part starts from what the group had used.
func (r *Record) regroup(to Scope) bool {
	from := Scope{Size: to.Size, Each: len(r.Addresses) > 0, IPv4: to.IPv4, IPv6: to.IPv6}
	if r.Scope != nil {
		from = *r.Scope
	}
	if !to.Each {
		to.IPv4, to.IPv6 = from.IPv4, from.IPv6
	}
	if r.Scope != nil && from == to {
		return false
	}
	if r.Scope = &to; to.Each {
		if r.Usage.regroup(from, to); r.Jump != nil {
			r.Jump.regroup(from, to)
		}
	}
	return true
}

func (u *Usage) regroup(from, to Scope) {
	addresses, prefixes, unassigned := u.Addresses, u.Prefixes, u.Bytes
	u.Addresses, u.Prefixes = nil, nil
	place := func(group netip.Prefix, bytes int64) {
		unassigned -= bytes
		own := netip.PrefixFrom(group.Addr(), to.bits(group.Addr())).Masked()
		if group.Bits() < own.Bits() {
			addTo(&u.Prefixes, group, bytes)
			bytes = 0 // it is still listed under its first address
		}
		addTo(&u.Addresses, own.Addr(), bytes)
	}
	for address, bytes := range addresses {
		place(netip.PrefixFrom(address, from.bits(address)).Masked(), bytes)
	}
	for prefix, bytes := range prefixes {
		place(prefix, bytes)
	}
	// With another size as well, the class's total says nothing about one address's quota.
	if !from.Each && from.Size == to.Size {
		u.Common = max(unassigned, 0)
	}
}

// prefixLengths returns those that occur in Prefixes.
func (u *Usage) prefixLengths() (lengths []int) {
	for prefix := range u.Prefixes {
		if !slices.Contains(lengths, prefix.Bits()) {
			lengths = append(lengths, prefix.Bits())
		}
	}
	return lengths
}

// usedBy returns what counts against an address's own quota.
func (a *account) usedBy(address netip.Addr) int64 {
	bytes := a.Common + a.Addresses[address]
	for _, bits := range a.lengths {
		bytes += a.Prefixes[netip.PrefixFrom(address, bits).Masked()]
	}
	return bytes
}
