package shaper

import (
	"math"
	"time"

	"sluice/policy"
)

// A change of meter gives no fresh burst, and yet costs nothing to traffic that
// conforms to both the old meter and the new. Where the two conflict, the traffic wins.

// terms are the numbers of a meter.
type terms struct{ rate, burst, excessRate, excessBurst uint64 }

func (m *meter) terms() terms {
	return terms{m.committed.perNanosecond, m.committed.tokens, m.excess.perNanosecond, m.excess.tokens}
}

// under returns the same kind of meter with other numbers.
func (m *meter) under(t terms) meter {
	other := *m
	other.committed = bucket{t.rate, m.committed.perToken, t.burst, product(t.burst, m.committed.perToken)}
	other.excess = bucket{t.excessRate, m.excess.perToken, t.excessBurst, product(t.excessBurst, m.excess.perToken)}
	other.measureWindow()
	return other
}

// adopt takes over a level from another meter, as of the time of the change.
func (m *meter) adopt(l *level, from *meter, at time.Duration, spare *admissions) {
	from.refill(l, at, spare)
	switch {
	case *m == *from:
	case !m.isWindow() && !from.isWindow():
		excessSpent := m.excess.convert(l.spent, &from.committed)
		if from.kind.ThreeColour() {
			excessSpent = m.excess.convert(l.second, &from.excess)
		}
		m.set(l, l.at, m.committed.convert(l.spent, &from.committed), excessSpent, spare)
	case m.kind != from.kind || m.committed.perToken != from.committed.perToken:
		// What one has counted says nothing of what the other would have.
		m.set(l, l.at, ticks{}, ticks{}, spare)
	case m.kind == policy.FixedWindow:
		m.adoptFixedWindow(l, &from.committed)
	case l.log.newest != nil:
		// The log stays. Only a cost over the old burst can lie in the future.
		l.log.newest.at = min(l.log.newest.at, l.at)
		m.slideWindow(l, spare)
	}
}

// convert returns what must count as spent of b for it to hold as much as the other bucket does.
func (b *bucket) convert(spent ticks, from *bucket) ticks {
	switch {
	case b.perToken != from.perToken:
		// Bytes and packets cannot be compared, so keep the proportion.
		return b.price(int64(min(spent.float()/max(from.capacity.float(), 1), 1) * float64(b.tokens)))
	case b.perNanosecond < from.perNanosecond && b.tokens > from.tokens:
		// Both allow the new burst at the old rate, which the old tokens would not cover.
		return spent
	}
	return spent.plus(b.capacity).minus(from.capacity)
}

// adoptFixedWindow keeps what was spent, if that surely lies in the new window.
func (m *meter) adoptFixedWindow(l *level, from *bucket) {
	b := &m.committed
	began, _ := l.second.divide(from.perNanosecond)
	oldStart := b.accrual(time.Duration(began.low))
	// Windows of about the same length keep their edges, or each small change of rate would begin a new one.
	if ratio := b.nanoseconds() / from.nanoseconds(); math.Abs(ratio-1) < 0.01 {
		l.second = oldStart
	} else if l.second = m.wholeWindows(b.accrual(l.at)); l.second.exceeds(oldStart) {
		l.spent = ticks{}
	}
	if l.spent.exceeds(b.capacity) {
		l.spent = b.capacity
	}
}

// nanoseconds returns how long the bucket takes to fill.
func (b *bucket) nanoseconds() float64 { return b.capacity.float() / float64(b.perNanosecond) }
