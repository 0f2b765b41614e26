package shaper

import (
	"time"

	"sluice/internal/container"
	"sluice/policy"
	"sluice/queue"
)

const (
	leastIdleCredit = 10 * time.Millisecond
	leastBusyCredit = 100 * time.Millisecond
	busyCreditTurns = 8
	longestCredit   = time.Hour
)

// guarantee is a clock that says when a class is next owed a packet.
type guarantee struct {
	clock
	// A class may fall this far behind and still make it up. With packets waiting
	// that must cover the gaps between its ancestors' turns, which may be as rare
	// as its own. Idleness must not earn much.
	busyCredit, idleCredit time.Duration

	nanosecondsPerCost float64
	due                container.Slot[node]
	turn               turn
}

func newGuarantee(n *node, rate policy.Rate) *guarantee {
	g := &guarantee{clock: newClock(rate)}
	g.due.Owner, g.turn.slot.Owner = n, n
	return g
}

// tune takes the rate that drains the parent, and the most that leaves at once.
func (g *guarantee) tune(rate, drain policy.Rate, piece queue.Load, at time.Duration) {
	turns := func(count int64, rate policy.Rate) time.Duration {
		if rate.IsZero() {
			return 0
		}
		seconds := float64(count*costOf(piece, rate.Packets)) / rate.PerSecond()
		return time.Duration(min(seconds, longestCredit.Seconds()) * float64(time.Second))
	}
	g.setRate(rate, at)
	g.nanosecondsPerCost = float64(rate.Per) / float64(rate.Count)
	g.idleCredit = max(leastIdleCredit, turns(2, drain))
	g.busyCredit = leastBusyCredit + turns(busyCreditTurns, rate)
}

// step returns the virtual time of a load: its time at the guaranteed rate, in a unit fine enough for the fastest.
func (g *guarantee) step(load queue.Load) int64 {
	const perNanosecond = 256
	return int64(float64(costOf(load, g.rate.Packets)) * g.nanosecondsPerCost * perNanosecond)
}

// forfeitIdleTime is for a leaf that a packet has come to, and for those above it that were idle too.
func (n *node) forfeitIdleTime(now time.Duration) {
	for ; n != nil && !n.ready && !n.sleep.Held(); n = n.parent {
		if g := n.guarantee; g != nil {
			g.Sent(now-g.idleCredit, 0)
		}
	}
}

// pacedFrom returns the time from which the gap after a packet that leaves now counts.
// Waiting for others' packets stretches a pace's gaps. Where that would cost a
// class its guarantee, the next gap is shorter by the wait.
func (n *node) pacedFrom(now time.Duration) time.Duration {
	if g := n.guarantee; g != nil && n.ready && now-g.ReadyAt() > g.idleCredit {
		return now - g.busyCredit/4
	}
	return now
}
