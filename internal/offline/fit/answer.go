package fit

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"sluice/policy"
)

// Question is what the user has fixed. What is left open is zero.
type Question struct {
	Rate      policy.Rate
	Burst     policy.Size
	MaxDelay  time.Duration
	Overhead  policy.Overhead
	Direction policy.Direction
}

// Answer is the least bucket that serves. It has a limit if packets must wait in a FIFO queue.
type Answer struct {
	Sentence string
	rate     policy.Rate
	burst    policy.Size
	limit    int64
}

// Answer finds the least bucket for a trace and its curve, on a link of the given MTU.
func (q Question) Answer(trace *Trace, curve []Point, mtu int) (a Answer, err error) {
	a.rate, a.burst = q.Rate, q.Burst
	switch {
	case q.MaxDelay > 0:
		if a.burst.Count == 0 {
			a.burst.Count = 2 * max(trace.Largest, int64(q.Overhead.Cost(mtu)))
		}
		a.rate, a.limit, err = trace.RateForDelay(a.burst, q.MaxDelay)
		a.Sentence = fmt.Sprintf("With a burst of %v, the least rate that keeps queueing within %v is %v.", a.burst, q.MaxDelay, a.rate)
	case q.Burst.Count > 0:
		a.rate, err = trace.Rate(a.burst)
		a.Sentence = fmt.Sprintf("With a burst of %v, the least rate that keeps every packet in profile is %v.", a.burst, a.rate)
	default:
		if a.rate.IsZero() {
			// Suggest the lowest round rate that the default burst of a policer would serve.
			i := slices.IndexFunc(curve, func(p Point) bool { return p.Burst.Count <= p.Rate.Over(100*time.Millisecond) })
			a.rate = curve[(i+len(curve))%len(curve)].Rate
		}
		a.burst = trace.Burst(a.rate)
		a.Sentence = fmt.Sprintf("At %v, the least burst that keeps every packet in profile is %v.", a.rate, a.burst)
	}
	return a, err
}

// LivePolicy returns flags that bear the answer out in a replay, and that also serve traffic
// which asks for more. Those queue the excess: under a policer with so small a burst, TCP would stall.
func (a Answer) LivePolicy(mtu int, overhead string) (advice, flags string, err error) {
	burst, limit, err := liveBucket(a.rate, a.burst.Count, a.limit, mtu, overhead)
	unspaced := strings.NewReplacer(" ", "", "/s", "").Replace(a.rate.String())
	flags = fmt.Sprintf("--rate %s --burst %d", strings.ToLower(unspaced), burst)
	if a.limit > 0 {
		flags += fmt.Sprintf(" --queue fifo --limit %d", limit)
	} else {
		advice = "The policy below queues any excess, since dropping it would hold TCP well under the rate.\n"
	}
	if burst > a.burst.Count {
		advice += fmt.Sprintf("For a live link to reach the rate, the burst is raised to %v.\n", policy.Size{Count: burst, Packets: a.burst.Packets})
	}
	return advice, flags, err
}

// liveBucket returns a burst and a limit for a queue at this rate, no smaller than those
// given, under which real traffic reaches the rate. It is for a link of the given MTU.
func liveBucket(rate policy.Rate, burst, limit int64, linkMTU int, overhead string) (liveBurst, liveLimit int64, err error) {
	var config policy.Config
	err = errors.Join(config.Set(policy.Egress, "rate", rate.String()), config.Set(policy.Egress, "overhead", overhead))
	defaults, invalid := config.Resolve(policy.Egress, linkMTU)
	if err = errors.Join(err, invalid); err != nil {
		return 0, 0, err
	}
	fullPacket := int64(defaults.Overhead.Cost(linkMTU))
	if rate.Packets {
		fullPacket = 1
	}
	const leastWindow = 10 // packets, as TCP sends at its start
	return max(burst, defaults.Classes[0].Meter.Burst), max(limit, leastWindow*fullPacket), nil
}
