package stats

import (
	"cmp"
	"slices"
	"time"

	"sluice/shaper"
)

// Impact is what a flow or a class offered, and what the policy did to it.
type Impact struct {
	Offered, Bytes        int64 // packets, and their cost
	Dropped, Marked, Lost int64 // packets: by a limit, by a meter, on a link
	MaxDelay              time.Duration
}

// Impact returns that of the counted packets.
func (c *Counters) Impact() Impact {
	return Impact{
		Offered: c.Packets.In - c.Packets.Bypassed, Bytes: c.Bytes.In, Marked: c.Packets.Marked, Lost: c.Drops[shaper.Loss],
		Dropped: c.Packets.Dropped - c.Drops[shaper.Loss] - c.Drops[shaper.RedundantAck], MaxDelay: c.Delay.Max(),
	}
}

func (t *Impact) add(p *shaper.Packet) {
	t.Offered, t.Bytes = t.Offered+1, t.Bytes+int64(p.Cost)
	switch {
	case DroppedByLimit(p):
		t.Dropped++
	case p.Reason == shaper.Loss:
		t.Lost++
	case p.Verdict == shaper.Marked:
		t.Marked++
	}
	if p.Verdict != shaper.Dropped {
		t.MaxDelay = max(t.MaxDelay, QueueDelay(p))
	}
}

// DroppedByLimit leaves out the drops that would happen at any rate, and those that harm nobody.
func DroppedByLimit(p *shaper.Packet) bool {
	return p.Verdict == shaper.Dropped && p.Reason != shaper.Loss && p.Reason != shaper.RedundantAck
}

// criteria are what flows and classes are ranked by, the most serious first.
var criteria = []func(*Impact) float64{
	func(t *Impact) float64 { return float64(t.Dropped) },
	func(t *Impact) float64 { return float64(t.Marked) },
	func(t *Impact) float64 { return float64(t.MaxDelay) },
	func(t *Impact) float64 { return float64(t.Dropped+t.Lost) / float64(max(t.Offered, 1)) },
	func(t *Impact) float64 { return float64(t.Lost) },
	func(t *Impact) float64 { return float64(t.Bytes) },
}

// Notable returns the indexes of at most so many impacts, taking in turn the next by each criterion. So the
// first is the one that suffered most. It leaves out those that offered nothing.
func Notable(impacts []Impact, most int) (chosen []int) {
	type entry struct {
		score float64
		index int
	}
	rankings := make([][]entry, len(criteria))
	for kind, score := range criteria {
		for i := range impacts {
			if e := (entry{score(&impacts[i]), i}); e.score > 0 {
				rankings[kind] = append(rankings[kind], e)
			}
		}
		slices.SortFunc(rankings[kind], func(a, b entry) int { return cmp.Or(cmp.Compare(b.score, a.score), a.index-b.index) })
	}
	taken := make([]bool, len(impacts))
	for rank := range impacts {
		for _, ranking := range rankings {
			if rank < len(ranking) && len(chosen) < most && !taken[ranking[rank].index] {
				taken[ranking[rank].index], chosen = true, append(chosen, ranking[rank].index)
			}
		}
	}
	return chosen
}
