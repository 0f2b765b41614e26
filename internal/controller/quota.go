package controller

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"sluice/policy"
	"sluice/shaper"
)

// account is a quota in force, with the classes that draw on it.
type account struct {
	*Record
	quota      *policy.Quota // of the first of them; they differ only in Over
	byAddress  bool
	members    []member
	start, end time.Time // of the present period
}

type member struct {
	*direction
	*class
}

// openAccounts joins each class that has a quota to its record.
func (s *Set) openAccounts() {
	s.stampRecords()
	s.accounts, s.nextRenewal = map[string]*account{}, time.Time{}
	for i := range s.directions {
		d := &s.directions[i]
		for _, c := range d.classes {
			q := c.asked.Quota
			if q == nil {
				continue
			}
			key := policy.Direction(i).String() + c.asked.Path
			if q.Name != "" {
				key = "name:" + q.Name
			}
			if s.accounts[key] == nil {
				s.accounts[key] = &account{Record: s.record(key, q), quota: q, byAddress: c.asked.Each != policy.Neither}
			}
			c.account = s.accounts[key]
			c.account.members = append(c.account.members, member{d, c})
		}
	}
	for _, a := range s.accounts {
		s.judge(a)
		s.nextRenewal = earlier(s.nextRenewal, a.end)
	}
	s.forgetUnusedRecords()
}

// record returns a quota's record as of now.
func (s *Set) record(key string, q *policy.Quota) *Record {
	if s.state == nil {
		s.state = State{}
	}
	r := s.state[key]
	if r == nil {
		r = new(Record)
		s.state[key] = r
	} else if !samePeriod(q, r.At, s.believed) {
		r.move(q, r.At, s.believed, true)
		s.unsaved = true
	}
	return r
}

// judge finds the period, and who is over the quota, afresh.
func (s *Set) judge(a *account) {
	a.start, a.end = a.quota.Period(s.believed)
	a.tell(netip.Addr{}, a.usedUp())
	for address, bytes := range a.Addresses {
		if a.byAddress && bytes >= a.quota.Bytes {
			a.tell(address, true)
		}
	}
}

func (a *account) usedUp() bool { return !a.byAddress && a.Bytes >= a.quota.Bytes }

// tell has the next Changes of each member say what [shaper.Shaper.SetOverQuota] takes.
func (a *account) tell(address netip.Addr, over bool) {
	for _, m := range a.members {
		switch q := m.asked.Quota; {
		case a.byAddress:
			m.over = append(m.over, overChange{m.id, address, over})
		case !q.Over.IsZero() && over:
			m.want(m.class, Quota, q.Over)
		case !q.Over.IsZero():
			m.want(m.class, Quota, policy.Rate{})
		case m.cutOff != over:
			m.cutOff, m.over = over, append(m.over, overChange{m.id, address, over})
		}
	}
}

// HasQuotas reports whether there is any usage to collect from a direction's engine.
func (s *Set) HasQuotas(name policy.Direction) bool { return s.directions[name].hasQuotas }

// Count takes what [shaper.Shaper.CollectUsage] reports. It returns whether that has used up a quota.
func (s *Set) Count(name policy.Direction, id shaper.ClassID, address netip.Addr, bytes int64) (usedUp bool) {
	c := s.directions[name].byID[id]
	if c == nil || c.account == nil || c.account.byAddress != address.IsValid() {
		return false // sent under the policy before
	}
	a := c.account
	before := a.Bytes
	if a.byAddress {
		if before = a.Addresses[address]; before == 0 {
			s.boundAddresses()
			s.addresses++
		}
	}
	a.add(address, bytes)
	s.unsaved = true
	if usedUp = before < a.quota.Bytes && before+bytes >= a.quota.Bytes; usedUp {
		a.tell(address, true)
	}
	return usedUp
}

// Reset renews the quota of the class with that name in each of the directions,
// or with no name their own. It returns the directions that have one.
func (s *Set) Reset(directions []policy.Direction, name string) (found []policy.Direction, err error) {
	var others []string
	for _, d := range directions {
		var chosen *class
		for _, c := range s.directions[d].classes {
			switch {
			case c.account == nil:
			case name == c.asked.Name || name == "" && c.index == 0:
				chosen = c // the direction itself is also called "default", and comes first
			case c.index > 0:
				others = append(others, strconv.Quote(c.asked.Name))
			}
		}
		if chosen != nil {
			chosen.account.Usage, chosen.account.Jump, s.unsaved = Usage{}, nil, true
			s.judge(chosen.account)
			found = append(found, d)
		}
	}
	if found != nil {
		return found, nil
	}
	slices.Sort(others)
	hint := "no class has one"
	if others = slices.Compact(others); len(others) > 0 {
		hint = "--class takes one such as " + strings.Join(others[:min(len(others), 5)], ", ")
	}
	if name == "" {
		return nil, fmt.Errorf("the direction has no quota of its own; %s", hint)
	}
	return nil, fmt.Errorf("no class %.80q has a quota; %s", name, hint)
}

// Balance is the state of a class's quota.
type Balance struct {
	UsedBytes int64 // by all addresses together
	UsedUp    bool
	Renews    time.Time // by the wall clock

	// If each address has its own.
	Addresses, AddressesUsedUp int
	Heaviest                   []AddressUsage
}

// AddressUsage is what one address has used.
type AddressUsage struct {
	Address netip.Addr
	Bytes   int64
}

// Balance describes a class's quota, with at most so many of the addresses that have used most. It returns nil if there is none.
func (s *Set) Balance(name policy.Direction, id shaper.ClassID, most int) *Balance {
	c := s.directions[name].byID[id]
	if c == nil || c.account == nil {
		return nil
	}
	a := c.account
	b := &Balance{UsedBytes: a.Bytes, UsedUp: a.usedUp(), Renews: a.end.Add(s.wall.Sub(s.believed)).Round(time.Second)}
	if !a.byAddress {
		return b
	}
	for address, bytes := range a.Addresses {
		if b.Addresses++; bytes >= a.quota.Bytes {
			b.AddressesUsedUp++
		}
		at, _ := slices.BinarySearchFunc(b.Heaviest, AddressUsage{address, bytes}, func(x, y AddressUsage) int {
			return cmp.Or(cmp.Compare(y.Bytes, x.Bytes), x.Address.Compare(y.Address))
		})
		if at < most {
			b.Heaviest = slices.Insert(b.Heaviest[:min(len(b.Heaviest), most-1)], at, AddressUsage{address, bytes})
		}
	}
	return b
}
