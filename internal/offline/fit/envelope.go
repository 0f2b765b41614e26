package fit

import (
	"fmt"
	"math/big"
	"math/bits"
	"time"

	"sluice/policy"
)

// Every packet is in profile exactly when, for every run of consecutive packets,
//
//	their cost ≤ b + r·(last arrival − first arrival)
//
// and a FIFO queue holds none for more than T when that is so with T added to the time.

const highestCount = 1e12 // of a policy.Rate

// run is consecutive packets, and the burst that they need.
type run struct {
	cost, burst int64
	span        time.Duration
}

// earns reports whether a rate earns so many tokens in d. It runs for every packet, so it does not divide.
func earns(rate policy.Rate, d time.Duration, tokens int64) bool {
	earnedHigh, earnedLow := bits.Mul64(uint64(rate.Count), uint64(d))
	neededHigh, neededLow := bits.Mul64(uint64(max(tokens, 0)), uint64(rate.Per))
	return earnedHigh > neededHigh || earnedHigh == neededHigh && earnedLow >= neededLow
}

// newRun needs the rate to earn less than the cost in the span, so that the quotient fits.
func newRun(rate policy.Rate, cost int64, span time.Duration) run {
	high, low := bits.Mul64(uint64(rate.Count), uint64(span))
	earned, _ := bits.Div64(high, low, uint64(rate.Per))
	return run{cost, cost - int64(earned), span}
}

// worstRun returns the run that needs the largest burst. Only runs that begin with a full bucket can be worst.
func (t *Trace) worstRun(rate policy.Rate, grace time.Duration) (worst run) {
	var start time.Duration
	var cost int64
	for c := t.pass(rate.Packets); c.next(); {
		if earns(rate, c.at-start, cost) {
			start, cost = c.at, 0
		}
		cost += c.cost
		if span := c.at - start + grace; !earns(rate, span, cost-worst.burst) {
			worst = newRun(rate, cost, span)
		}
	}
	return worst
}

// Burst returns the least burst that keeps every packet in profile at the rate.
func (t *Trace) Burst(rate policy.Rate) policy.Size {
	return policy.Size{Count: t.worstRun(rate, 0).burst, Packets: rate.Packets}
}

// Rate returns the least rate that keeps every packet in profile with the burst.
func (t *Trace) Rate(burst policy.Size) (policy.Rate, error) {
	rate, found := t.leastRate(burst, 0)
	if !found {
		rate.Count = highestCount
		return rate, fmt.Errorf("no rate is enough with a burst of %v, because %v arrive at once; use at least that", burst, t.Burst(rate))
	}
	return rate, nil
}

// leastRate raises the rate to just what its worst run needs, until none needs more. That takes a handful of passes.
func (t *Trace) leastRate(burst policy.Size, grace time.Duration) (rate policy.Rate, found bool) {
	if rate = policy.BitsPerSecond(1); burst.Packets {
		rate = policy.Rate{Count: 1, Per: 1000 * time.Second, Packets: true}
	}
	for {
		worst := t.worstRun(rate, grace)
		if worst.burst <= burst.Count {
			return rate, true
		}
		if worst.span == 0 {
			return rate, false
		}
		needed := new(big.Int).Mul(big.NewInt(worst.cost-burst.Count), big.NewInt(int64(rate.Per)))
		needed.Add(needed, big.NewInt(int64(worst.span-1))).Quo(needed, big.NewInt(int64(worst.span)))
		if needed.Cmp(big.NewInt(highestCount)) > 0 {
			return rate, false
		}
		rate.Count = needed.Int64()
	}
}

// Point is a rate and the least burst that goes with it.
type Point struct {
	Rate  policy.Rate
	Burst policy.Size
}

// Curve returns points at round rates, from just under the mean until a higher rate no longer helps.
func (t *Trace) Curve() (curve []Point) {
	const mostPoints = 12
	var rates []int64
	mean := float64(t.Bytes) * 8 / max(t.Duration.Seconds(), 1e-3)
	for decade := int64(1000); decade < highestCount; decade *= 10 {
		for _, rate := range []int64{decade, 2 * decade, 5 * decade} {
			if float64(rate) <= mean {
				rates = nil
			}
			rates = append(rates, rate)
		}
	}
	floor := t.Burst(policy.BitsPerSecond(highestCount))
	for _, bits := range rates[:min(len(rates), mostPoints)] {
		rate := policy.BitsPerSecond(bits)
		if curve = append(curve, Point{rate, t.Burst(rate)}); curve[len(curve)-1].Burst == floor {
			break
		}
	}
	return curve
}
