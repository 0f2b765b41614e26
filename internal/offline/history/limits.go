package history

import (
	"cmp"
	"math"
	"slices"

	"sluice/policy"
)

// Limits are those that hold for a class at one time, after schedules and quotas.
type Limits struct {
	// In bytes or packets a second, as the series counts.
	Rate, Pace float32 // the lowest of the class and those above it; infinite if there is none
	Guarantee  float32

	// Of the class's own meter, in its tokens.
	Burst  float32
	Refill float32 // a second; 0 for a window, which does not fill evenly
}

func (l Limits) max(other Limits) Limits {
	return Limits{max(l.Rate, other.Rate), max(l.Pace, other.Pace), max(l.Guarantee, other.Guarantee), max(l.Burst, other.Burst), max(l.Refill, other.Refill)}
}

// limitedBy returns the classes whose limits a class's packets meet, itself first.
func limitedBy(p *policy.Policy, class int) (path []int) {
	for ; class >= 0; class = p.Classes[class].Parent {
		if path = append(path, class); p.Classes[class].Exempt {
			break
		}
	}
	return path
}

// describeLimits sets what a series takes from the policy as written.
func (s *Series) describeLimits(p *policy.Policy) {
	var nearest policy.Rate
	for _, i := range limitedBy(p, s.Class) {
		class := &p.Classes[i]
		if nearest.IsZero() {
			nearest, s.PerAddress = cmp.Or(class.Meter.Rate, class.Pace), class.Each != policy.Neither && !class.Meter.Rate.IsZero()
		}
	}
	own := &p.Classes[s.Class]
	s.InPackets, s.HasTokens = nearest.Packets, !own.Meter.Rate.IsZero() && own.Each == policy.Neither
}

// limitsOf works out the limits that now hold for a series.
func (h *History) limitsOf(s *Series) Limits {
	none := float32(math.Inf(1))
	perSecond := func(r policy.Rate) float32 {
		if r.IsZero() || r.IsUnlimited() || r.Packets != s.InPackets {
			return none
		}
		return float32(r.PerSecond())
	}
	limits := Limits{Rate: none, Pace: none}
	var rates *policy.Rates
	for _, i := range slices.Backward(limitedBy(h.policy, s.Class)) {
		moved, blocked := h.control(i)
		rates = new(h.policy.Rates(i, rates, moved))
		if s.PerAddress || h.policy.Classes[i].Each == policy.Neither {
			limits.Rate = min(limits.Rate, perSecond(rates.Meter.Rate))
		}
		if limits.Pace = min(limits.Pace, perSecond(rates.Pace)); blocked {
			limits.Rate = 0
		}
	}
	if guarantee := perSecond(rates.Guarantee); guarantee != none {
		limits.Guarantee = guarantee
	}
	if meter := rates.Meter; s.HasTokens && !meter.Rate.IsUnlimited() {
		if limits.Burst = float32(meter.Burst); !isWindow(meter) {
			limits.Refill = float32(meter.Rate.PerSecond())
		}
	}
	return limits
}

func isWindow(m policy.Meter) bool {
	return m.Kind == policy.FixedWindow || m.Kind == policy.SlidingWindow
}
