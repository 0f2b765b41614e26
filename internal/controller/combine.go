package controller

import (
	"cmp"
	"net/netip"
	"time"

	"sluice/policy"
	"sluice/shaper"
)

// Source is what can choose a class's rate.
type Source uint8

// The sources. A schedule or the adaptive rate replaces the written rate, and where
// both do, the lower holds. A quota or a budget only lowers the result.
const (
	Policy Source = iota
	Schedule
	Adaptive
	Quota
	Budget

	sourceCount = iota
)

func (s Source) String() string {
	return [...]string{"policy", "schedule", "adaptive", "quota", "budget"}[s]
}

// Changes is what one engine must be told.
type Changes struct {
	rates []rateChange
	over  []overChange
}

type overChange struct {
	id      shaper.ClassID
	address netip.Addr
	over    bool
}

type rateChange struct {
	id   shaper.ClassID
	rate policy.Rate
}

// IsEmpty reports whether the engine can be left alone.
func (c Changes) IsEmpty() bool { return len(c.rates)+len(c.over) == 0 }

// Classes yields each class whose rate moves, or that as a whole passes its quota or has it renewed.
func (c Changes) Classes(yield func(shaper.ClassID) bool) {
	for _, change := range c.rates {
		if !yield(change.id) {
			return
		}
	}
	for _, change := range c.over {
		if !change.address.IsValid() && !yield(change.id) {
			return
		}
	}
}

// Apply tells the engine, which must be running the plan that the Set follows.
func (c Changes) Apply(now time.Duration, engine *shaper.Shaper) {
	for _, change := range c.rates {
		_ = engine.SetRate(now, change.id, change.rate) // combine gives only what it takes
	}
	for _, change := range c.over {
		engine.SetOverQuota(change.id, change.address, change.over)
	}
}

// Changes returns what has changed in a direction since the last call. The caller must apply it.
func (s *Set) Changes(name policy.Direction) (changes Changes) {
	s.lock()
	defer s.unlock()
	d := &s.directions[name]
	stale := d.staleLeaves
	if d.stale {
		stale = d.classes
	}
	changes.over = d.over
	d.over, d.stale, d.staleLeaves = nil, false, nil
	for _, c := range stale {
		before := c.moved
		if c.moved, c.setBy = d.combine(c); c.moved != before {
			changes.rates = append(changes.rates, rateChange{c.id, c.moved})
		}
	}
	return changes
}

// combine returns the rate that takes the place of the written one, or zero if none does.
func (d *direction) combine(c *class) (moved policy.Rate, setBy Source) {
	if c.wants == [sourceCount]policy.Rate{} || c.asked.Meter.Rate.IsZero() && c.asked.Trace != nil {
		return moved, Policy
	}
	// A percentage follows the rates above it, so a quota is compared with what it stands for now.
	rates := d.plan.Policy().Rates(c.index, d.ratesAt(c.asked.Parent), policy.Rate{})
	written := cmp.Or(rates.Meter.Rate, rates.Pace)
	moved = c.wants[Policy] // a rate that was written after the plan was made
	for by := Schedule; by < sourceCount; by++ {
		want := c.wants[by]
		if want.IsZero() || written.IsZero() || want.Packets != written.Packets {
			continue
		}
		if replaces := by <= Adaptive && setBy == Policy; replaces || want.PerSecond() < cmp.Or(moved, written).PerSecond() {
			moved, setBy = want, by
		} else if by == Quota {
			// The rate stays, but a moved one also holds for a class that marks its excess.
			moved = cmp.Or(moved, written)
		}
	}
	return moved, setBy
}

// ratesAt returns what the class at an index runs at, or nil above the root.
func (d *direction) ratesAt(index int) *policy.Rates {
	if index < 0 {
		return nil
	}
	var moved policy.Rate
	if c := d.byID[d.plan.ID(index)]; c != nil {
		moved = c.moved
	}
	p := d.plan.Policy()
	return new(p.Rates(index, d.ratesAt(p.Classes[index].Parent), moved))
}
