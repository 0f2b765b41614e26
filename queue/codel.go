package queue

import (
	"math"
	"time"
)

// codel is the controller of RFC 8289 for one flow. Once waits have stayed over
// the target for a whole interval, it signals ever more often until they fall.
type codel struct {
	droppableAt      time.Duration // zero while waits are under the target
	nextSignal       time.Duration
	count, lastCount uint32
	signalling       bool
}

// judge reports whether the packet that leaves now must carry a signal.
// standing says whether it waited too long and has a backlog behind it.
func (c *codel) judge(now time.Duration, standing bool, interval time.Duration) bool {
	switch {
	case !standing:
		c.droppableAt, c.signalling = 0, false
		return false
	case c.droppableAt == 0:
		c.droppableAt = now + interval
		return false
	case now < c.droppableAt, c.signalling && now < c.nextSignal:
		return false
	case c.signalling:
		c.count = max(c.count+1, c.count) // a flood that lasts for days must not wrap it
	default:
		// A queue that is back so soon needs about the rate of signals that last tamed it.
		if lately := c.count - c.lastCount; lately > 1 && now-c.nextSignal < 16*interval {
			c.count = lately
		} else {
			c.count = 1
		}
		c.signalling, c.lastCount, c.nextSignal = true, c.count, now
	}
	c.nextSignal += time.Duration(float64(interval) / math.Sqrt(float64(c.count)))
	return true
}

// blue is the drop probability that CAKE adds to CoDel, which alone is slow
// against a sender that ignores loss. It rises when the flow overflows the queue.
type blue struct {
	changedAt time.Duration
	chance    int64 // out of blueCertain
}

const (
	blueCertain = 4096
	blueRise    = 16
)

func (b *blue) overflowed(now, period time.Duration) {
	if now-b.changedAt >= period {
		b.chance, b.changedAt = min(b.chance+blueRise, blueCertain), now
	}
}

// relieved lowers the chance by one for each period since it last changed.
func (b *blue) relieved(now, period time.Duration) {
	if b.chance != 0 && now-b.changedAt >= period {
		b.chance, b.changedAt = max(b.chance-int64((now-b.changedAt)/period), 0), now
	}
}
