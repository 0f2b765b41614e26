package budgets

import (
	"sluice/policy"
	"sluice/queue"
	"sluice/shaper"
)

// fewPackets is too few, between two readings, for their sum to show whether a share is used up.
const fewPackets = 20

// usage turns a class's counters into what a budget needs to know of it.
type usage struct {
	// At the last reading.
	known            bool
	paid             queue.Load
	dropped, policed int64

	// Since the last collect.
	taken    int64
	heldBack bool
}

// add takes a reading of the class at an index.
//
// A backlog alone does not show that the share is too small: it may be a short burst, or wait for
// another class's rate. It counts only with an empty bucket, and only where the amount sent can mislead.
func (u *usage) add(p *policy.Policy, statsAt func(index int) shaper.Stats, index int) {
	own := statsAt(index)
	paid := own.Sent.Plus(own.Marked)
	for i := index + 1; i < len(p.Classes) && p.Classes[i].Parent >= index; i++ { // those below it
		if p.Classes[i].Exempt {
			paid = paid.Minus(statsAt(i).Sent)
		}
	}
	if !u.known { // it may have run for long before it joined
		u.known, u.paid, u.dropped, u.policed = true, paid, own.Dropped.Packets, own.Drops(shaper.OutOfProfile)
	}
	sent, meter := paid.Minus(u.paid), own.Rates.Meter
	// A change of policy may move packets out of the count.
	if meter.Rate.Packets {
		u.taken += max(sent.Packets, 0)
	} else {
		u.taken += max(sent.Bytes, 0)
	}
	if p.Classes[index].Waits {
		waiting := own.Queued.Packets > 0 && own.Tokens < (meter.Burst+1)/2
		u.heldBack = u.heldBack || waiting && (sent.Packets < fewPackets || own.Dropped.Packets > u.dropped)
	} else {
		u.heldBack = u.heldBack || own.Drops(shaper.OutOfProfile) > u.policed
	}
	u.paid, u.dropped, u.policed = paid, own.Dropped.Packets, own.Drops(shaper.OutOfProfile)
}

func (u *usage) collect() (taken int64, heldBack bool) {
	taken, heldBack, u.taken, u.heldBack = u.taken, u.heldBack, 0, false
	return taken, heldBack
}
