package daemon

import (
	"time"

	"sluice/policy"
)

const (
	// beatInterval is the longest sleep, well inside what the steering program takes for a hang.
	beatInterval = 200 * time.Millisecond

	// maxGathering is the most that a departure is put off so that others can share its wake-up.
	maxGathering = 500 * time.Microsecond
	// maxInattention is the longest that arrivals are left in the device, just over the time of one piece.
	maxInattention = 600 * time.Microsecond
	// paceLead is how early the loop wakes for a paced packet, to wait out the rest awake.
	paceLead = 60 * time.Microsecond
)

// rhythm decides when the loop sleeps. Waking up costs more than a packet
// does, so the loop wakes only as often as its policy can tell.
type rhythm struct {
	gathering time.Duration
	lead      time.Duration
	// oneLine is set when every packet waits for the same meter and pace. While
	// one waits, an arrival could gain little by being read at once.
	oneLine     bool
	lastArrival time.Duration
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
			r.gathering, r.lead = 0, paceLead
		}
	}
	return r
}

// isImminent reports whether a departure is too near to sleep for.
func (r *rhythm) isImminent(now, due time.Duration) bool { return due-now <= r.lead }

// plan returns when to wake, given the next departure, and whether an arrival should wake the loop sooner.
func (r *rhythm) plan(now, due time.Duration) (wake time.Duration, attentive bool) {
	longest := beatInterval
	if now-r.lastArrival < longestRawSleep {
		longest = longestRawSleep
	}
	wake = min(max(due-r.lead, now+r.gathering), now+longest)
	return wake, !r.oneLine || wake-now > maxInattention
}
