package shaper

import (
	"slices"
	"time"

	"sluice/policy"
)

// trace stands in for a pacer. Its chances to send, laid end to end, are a row
// of bytes, and a packet leaves at the chance that holds its last byte.
type trace struct {
	times   []uint32 // in milliseconds
	began   time.Duration
	used    int64 // bytes of the row that have been sent or lost
	claimed bool  // a packet has waited since then, so no more are lost
}

// readyAt returns when a packet that is first in line may leave.
func (t *trace) readyAt(now time.Duration, bytes int64, waiting bool) time.Duration {
	if !waiting || !t.claimed {
		t.used, t.claimed = max(t.used, t.firstChanceFrom(now)*policy.TraceBytes), true
	}
	chance, count := (t.used+bytes-1)/policy.TraceBytes, int64(len(t.times))
	return t.began + time.Duration(chance/count*t.period()+int64(t.times[chance%count]))*time.Millisecond
}

func (t *trace) charge(bytes int64) { t.used, t.claimed = t.used+bytes, false }

func (t *trace) period() (milliseconds int64) { return int64(t.times[len(t.times)-1]) }

func (t *trace) firstChanceFrom(now time.Duration) int64 {
	milliseconds := int64((now - t.began + time.Millisecond - 1) / time.Millisecond)
	// The last time of one round is also time zero of the next.
	round := max(milliseconds-1, 0) / t.period()
	index, _ := slices.BinarySearch(t.times, uint32(milliseconds-round*t.period()))
	return round*int64(len(t.times)) + int64(index)
}

func sameTrace(a, b *policy.Trace) bool {
	return a == b || a != nil && b != nil && slices.Equal(a.Milliseconds, b.Milliseconds)
}
