package fastpath

import (
	"math/bits"
	"sync/atomic"
	"time"
)

// Ticks is a time in sixteenths of a nanosecond. The kernel rounds each price
// up to one, which costs a bucket 0.006% of its rate at a million packets a second.
type Ticks uint64

// TicksPerNanosecond leaves room for four years of running. After that, all packets go to the engine.
const TicksPerNanosecond = 16

const (
	closedFrom Ticks = 1 << 61
	closed           = 2 * closedFrom // a packet that loses a race may add to it, or give some back

	// Beyond these the kernel's arithmetic could overflow. They are 8 s and 52 days.
	mostPrice Ticks = 1 << 37
	mostDepth Ticks = 1 << 56
)

// TicksOf converts a time of the engine's.
func TicksOf(d time.Duration) Ticks { return Ticks(d) * TicksPerNanosecond }

// Bucket is a token bucket, kept as the time at which it will be full, and a class's counters.
type Bucket struct {
	fullAt         uint64
	depth, price   Ticks
	priceFraction  uint32
	perPacket      uint32
	packets, bytes uint64
	_              [2]uint64
}

// Tune gives a closed bucket a rate of count tokens in each per, and a burst. It
// rounds against the packet, and reports false if the kernel cannot keep such a bucket.
func (b *Bucket) Tune(count, per, burst uint64, perPacket bool) bool {
	price, remainder := mulDiv(per, TicksPerNanosecond, count)
	if price >= mostPrice {
		return false
	}
	fraction, remainder := mulDiv(remainder, 1<<32, count)
	if remainder != 0 {
		fraction++
	}
	b.price, b.priceFraction, b.perPacket = price+fraction>>32, uint32(fraction), 0
	if perPacket {
		b.perPacket = 1
	}
	b.depth, _ = mulDiv(burst, per*TicksPerNanosecond, count)
	return b.depth < mostDepth
}

// mulDiv stops at the largest number.
func mulDiv(a, b, by uint64) (Ticks, uint64) {
	high, low := bits.Mul64(a, b)
	if high >= by {
		return ^Ticks(0), 0
	}
	quotient, remainder := bits.Div64(high, low, by)
	return Ticks(quotient), remainder
}

// Open lets the kernel pay from the bucket.
func (b *Bucket) Open(fullAt Ticks) { atomic.StoreUint64(&b.fullAt, uint64(min(fullAt, closed))) }

// Close takes the bucket from the kernel, and returns when it will be full.
func (b *Bucket) Close() Ticks { return Ticks(atomic.SwapUint64(&b.fullAt, uint64(closed))) }

// FullAt is for a bucket that is open.
func (b *Bucket) FullAt() Ticks { return Ticks(atomic.LoadUint64(&b.fullAt)) }
