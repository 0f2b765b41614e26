package controller

import (
	"net/netip"
	"slices"
)

// maxAddresses bounds the addresses whose usage is kept, over all of an interface's quotas. At the bound, the
// quarter that have used least are forgotten, so a flood of new addresses cannot wash out a heavy user.
const maxAddresses = 131_072

// boundAddresses makes room for one more.
func (s *Set) boundAddresses() {
	if s.addresses >= maxAddresses {
		s.recountAddresses(maxAddresses - 1)
	}
}

// recountAddresses also forgets the lightest users, if there are more than most.
func (s *Set) recountAddresses(most int) {
	var amounts []int64
	for _, r := range s.state {
		for _, usage := range r.byAddress() {
			for _, bytes := range usage {
				amounts = append(amounts, bytes)
			}
		}
	}
	if s.addresses = len(amounts); s.addresses <= most {
		return
	}
	s.addresses = maxAddresses * 3 / 4
	excess := len(amounts) - s.addresses
	slices.Sort(amounts)
	threshold := amounts[excess-1]
	below, _ := slices.BinarySearch(amounts, threshold)
	ties := excess - below // to forget, of those that have used exactly that
	for key, r := range s.state {
		a := s.accounts[key]
		for i, usage := range r.byAddress() {
			for address, bytes := range usage {
				if bytes > threshold || bytes == threshold && ties == 0 {
					continue
				}
				if i == 0 && a != nil && a.usedBy(address) >= a.quota.Bytes {
					tell(a.users, address, false)
				}
				if delete(usage, address); bytes == threshold {
					ties--
				}
			}
		}
	}
}

// byAddress returns the present usage, and that which a jump has set aside.
func (r *Record) byAddress() [2]map[netip.Addr]int64 {
	if r.Jump == nil {
		return [2]map[netip.Addr]int64{r.Addresses}
	}
	return [2]map[netip.Addr]int64{r.Addresses, r.Jump.Addresses}
}
