package meter

import (
	"math"
	"time"

	"sluice/policy"
)

// A change of meter gives no fresh burst, and yet costs nothing to traffic that
// conforms to both the old meter and the new. Where the two conflict, the traffic wins.

// Params are the numbers of a meter, which a change of rate moves.
type Params struct{ Rate, Burst, excessRate, excessBurst uint64 }

// Params returns the meter's numbers. Rate counts tokens in each Period.
func (m *Meter) Params() Params {
	return Params{m.committed.perNanosecond, m.committed.tokens, m.excess.perNanosecond, m.excess.tokens}
}

// With returns the same kind of meter with other numbers.
func (m *Meter) With(p Params) Meter {
	other := *m
	other.committed = bucket{p.Rate, m.committed.perToken, p.Burst, product(p.Burst, m.committed.perToken)}
	other.excess = bucket{p.excessRate, m.excess.perToken, p.excessBurst, product(p.excessBurst, m.excess.perToken)}
	other.measureWindow()
	return other
}

// Adopt takes over a level from another meter, as of the time of the change.
func (m *Meter) Adopt(l *Level, from *Meter, at time.Duration, spare *Log) {
	from.Refill(l, at, spare)
	switch {
	case *m == *from:
	case !m.IsWindow() && !from.IsWindow():
		excessSpent := m.excess.convert(l.spent, &from.committed)
		if from.kind.ThreeColour() {
			excessSpent = m.excess.convert(l.second, &from.excess)
		}
		m.set(l, l.At, m.committed.convert(l.spent, &from.committed), excessSpent, spare)
	case m.kind != from.kind || m.committed.perToken != from.committed.perToken:
		// The two count in ways that cannot be compared, so the new one starts full.
		m.set(l, l.At, ticks{}, ticks{}, spare)
	case m.kind == policy.FixedWindow:
		m.adoptFixedWindow(l, &from.committed)
	case l.log.newest != nil:
		// The log stays. Only a cost over the old burst can lie in the future.
		l.log.newest.at = min(l.log.newest.at, l.At)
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

// adoptFixedWindow keeps what was spent only if all of it was spent after the new window began.
func (m *Meter) adoptFixedWindow(l *Level, from *bucket) {
	b := &m.committed
	began, _ := l.second.divide(from.perNanosecond)
	oldStart := b.accrual(time.Duration(began.low))
	// Windows of about the same length keep their edges, or each small change of rate would begin a new one.
	if ratio := b.nanoseconds() / from.nanoseconds(); math.Abs(ratio-1) < 0.01 {
		l.second = oldStart
	} else if l.second = m.wholeWindows(b.accrual(l.At)); l.second.exceeds(oldStart) {
		l.spent = ticks{}
	}
	if l.spent.exceeds(b.capacity) {
		l.spent = b.capacity
	}
}

// nanoseconds returns how long the bucket takes to fill.
func (b *bucket) nanoseconds() float64 { return b.capacity.float() / float64(b.perNanosecond) }
