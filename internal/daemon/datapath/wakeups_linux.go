package datapath

import (
	"time"

	"sluice/policy"
)

const (
	// beatInterval is the longest sleep, well inside what the steering program takes for a hang.
	beatInterval = 200 * time.Millisecond

	// maxCoalescing is the most that a waiting packet is put off, or an arrival
	// left unread behind it, so that several can share one wake-up.
	maxCoalescing = 750 * time.Microsecond

	// maxLinkCoalescing is the same under a delay, where all of it is an error in that delay.
	maxLinkCoalescing = 50 * time.Microsecond

	// A timer is some tens of microseconds late, so for a paced or delayed packet the loop
	// wakes early and waits out the rest awake. Only long gaps can afford that.
	paceLead     = 100 * time.Microsecond
	leastLeadGap = time.Millisecond
)

// wakeups decides when the loop sleeps. Waking up costs more than a packet
// does, so the loop wakes only as often as its policy can tell.
type wakeups struct {
	coalescing time.Duration
	paced      bool
	// oneQueue is set when every packet waits for the same meter and pace. While
	// one waits, an arrival could gain little by being read at once.
	oneQueue bool

	lastArrival time.Duration
	leadingTo   time.Duration // the departure that the loop wakes early for
}

func wakeupsFor(p *policy.Policy) wakeups {
	w := wakeups{coalescing: maxCoalescing, oneQueue: len(p.Classes) == 1 && p.Classes[0].Each == policy.Neither}
	for i := range p.Classes {
		class := &p.Classes[i]
		if class.Waits {
			// Packets that leave together must stay a small part of the burst, also while the rate is raised.
			meter := p.HighestRates(i).Meter
			burstSeconds := float64(meter.Burst) / meter.Rate.PerSecond()
			w.coalescing = time.Duration(min(w.coalescing.Seconds(), burstSeconds/4) * float64(time.Second))
		}
		if !class.Pace.IsZero() {
			w.coalescing, w.paced = 0, true
		}
		if class.Link != nil && class.Link.Delay > 0 {
			// A delay counts from when the packet is read, so no arrival may be left unread.
			w.coalescing, w.paced, w.oneQueue = min(w.coalescing, maxLinkCoalescing), true, false
		}
	}
	return w
}

// isImminent reports whether a departure is to be waited for awake.
func (w *wakeups) isImminent(now, due time.Duration) bool {
	return due == w.leadingTo && due-now <= paceLead
}

// plan returns when to wake, given the next departure, and whether an arrival should wake the loop sooner.
func (w *wakeups) plan(now, due time.Duration) (wake time.Duration, attentive bool) {
	longest := beatInterval
	if now-w.lastArrival < longestRawSleep {
		longest = longestRawSleep
	}
	if w.paced && (due-now >= leastLeadGap || due == w.leadingTo) {
		w.leadingTo = due
		due -= paceLead
	}
	wake = min(max(due, now+w.coalescing), now+longest)
	return wake, !w.oneQueue || wake-now > maxCoalescing
}
