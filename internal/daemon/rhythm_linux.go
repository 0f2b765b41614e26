package daemon

import (
	"time"

	"sluice/policy"
)

const (
	// beatInterval is the longest sleep, well inside what the steering program takes for a hang.
	beatInterval = 200 * time.Millisecond

	// maxGathering is the most that a waiting packet is put off, or an arrival
	// left unread behind it, so that several can share one wake-up.
	maxGathering = 750 * time.Microsecond

	// A timer is some tens of microseconds late, so for a paced packet the loop
	// wakes early and waits out the rest awake. Only long gaps can afford that.
	paceLead     = 100 * time.Microsecond
	leastLeadGap = time.Millisecond
)

// rhythm decides when the loop sleeps. Waking up costs more than a packet
// does, so the loop wakes only as often as its policy can tell.
type rhythm struct {
	gathering time.Duration
	paced     bool
	// oneLine is set when every packet waits for the same meter and pace. While
	// one waits, an arrival could gain little by being read at once.
	oneLine bool

	lastArrival time.Duration
	leadingTo   time.Duration // the departure that the loop wakes early for
}

func rhythmFor(p *policy.Policy) rhythm {
	r := rhythm{gathering: maxGathering, oneLine: len(p.Classes) == 1 && p.Classes[0].Each == policy.Neither}
	for i := range p.Classes {
		class := &p.Classes[i]
		if class.Waits {
			// Packets that leave together must stay a small part of the burst.
			burstSeconds := float64(class.Meter.Burst) / class.Meter.Rate.PerSecond()
			r.gathering = time.Duration(min(r.gathering.Seconds(), burstSeconds/4) * float64(time.Second))
		}
		if !class.Pace.IsZero() {
			r.gathering, r.paced = 0, true
		}
	}
	return r
}

// isImminent reports whether a departure is to be waited for awake.
func (r *rhythm) isImminent(now, due time.Duration) bool {
	return due == r.leadingTo && due-now <= paceLead
}

// plan returns when to wake, given the next departure, and whether an arrival should wake the loop sooner.
func (r *rhythm) plan(now, due time.Duration) (wake time.Duration, attentive bool) {
	longest := beatInterval
	if now-r.lastArrival < longestRawSleep {
		longest = longestRawSleep
	}
	if r.paced && (due-now >= leastLeadGap || due == r.leadingTo) {
		r.leadingTo = due
		due -= paceLead
	}
	wake = min(max(due, now+r.gathering), now+longest)
	return wake, !r.oneLine || wake-now > maxGathering
}
