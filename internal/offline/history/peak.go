package history

import "time"

const (
	// SeveralPackets is the fewest that make a rate. Over fewer, it would show only their size.
	SeveralPackets = 4
	// peakSlots is how many moves a peak's window makes in its own length.
	peakSlots = 10
)

// peakMeter sums the traffic in a sliding window, so that a bin of any width knows its busiest moment.
type peakMeter struct {
	slots  [peakSlots]peakLoad
	sum    peakLoad
	newest int64 // which slot, counted from time zero
}

type peakLoad struct{ amount, packets int64 }

// add counts a packet, and returns the amount in the window that it ends, or 0 if that holds too few packets.
func (m *peakMeter) add(now, window time.Duration, amount int64) int64 {
	slot := int64(now / (window / peakSlots))
	if slot-m.newest >= peakSlots {
		*m = peakMeter{newest: slot}
	}
	for m.newest < slot {
		m.newest++
		oldest := &m.slots[m.newest%peakSlots]
		m.sum, *oldest = peakLoad{m.sum.amount - oldest.amount, m.sum.packets - oldest.packets}, peakLoad{}
	}
	newest := &m.slots[m.newest%peakSlots]
	*newest, m.sum = peakLoad{newest.amount + amount, newest.packets + 1}, peakLoad{m.sum.amount + amount, m.sum.packets + 1}
	if m.sum.packets < SeveralPackets {
		return 0
	}
	return m.sum.amount
}

// peakWindow is long enough for the limit to pass several full packets, but short enough to show a burst.
func peakWindow(packetsPerSecond float64) time.Duration {
	for _, window := range []time.Duration{10 * time.Millisecond, 20 * time.Millisecond, 50 * time.Millisecond} {
		if packetsPerSecond*window.Seconds() >= SeveralPackets {
			return window
		}
	}
	return 100 * time.Millisecond
}

// SharePeakWindow gives histories of the same traffic the same window, so that they show the same peaks.
func SharePeakWindow(histories []*History) {
	var longest time.Duration
	for _, h := range histories {
		longest = max(longest, h.Series[0].PeakWindow)
	}
	for _, h := range histories {
		h.Series[0].PeakWindow = longest
	}
}
