package queue

import (
	"math"
	"math/bits"
	"time"
)

// Never is a time later than any other.
const Never = time.Duration(math.MaxInt64)

// Pacer is the hole in a leaky bucket. At a pace p, a packet leaves no sooner
// than the previous one's cost ÷ p after the previous one. Idle time earns no
// credit, and fractions of a nanosecond are kept, so the pace never drifts.
type Pacer struct {
	count, per uint64
	next       time.Duration
	fraction   uint64 // of a nanosecond after next, in units of 1/count
}

// NewPacer returns a pacer that lets through a cost of count in every per. Both must be above zero.
func NewPacer(count int64, per time.Duration) Pacer {
	return Pacer{count: uint64(count), per: uint64(per)}
}

// ReadyAt returns the first nanosecond at which a packet may leave.
func (p *Pacer) ReadyAt() time.Duration {
	if p.fraction != 0 {
		return p.next + 1
	}
	return p.next
}

// Sent records that a packet left at the given time. Pass the time from ReadyAt,
// not that of a late wake-up, and the lateness costs no rate.
func (p *Pacer) Sent(at time.Duration, cost int64) {
	if at > p.ReadyAt() {
		p.next, p.fraction = at, 0
	}
	high, low := bits.Mul64(uint64(cost), p.per)
	low, carry := bits.Add64(low, p.fraction, 0)
	if high += carry; high < p.count {
		gap, fraction := bits.Div64(high, low, p.count)
		if gap < uint64(Never-p.next) {
			p.next, p.fraction = p.next+time.Duration(gap), fraction
			return
		}
	}
	p.next, p.fraction = Never, 0
}

// Owed returns the cost that has been sent but not yet waited for.
func (p *Pacer) Owed(now time.Duration) int64 {
	if p.ReadyAt() <= now {
		return 0
	}
	return int64(math.Ceil(float64(p.ReadyAt()-now) * float64(p.count) / float64(p.per)))
}
