package metrics

import (
	"maps"

	"sluice/internal/daemon/control"
)

const (
	// maxClasses bounds the values of the class label in each direction.
	maxClasses = 256
	// otherClass labels what belongs to no listed leaf. No class's name starts with a slash.
	otherClass = "/other"
)

// The places of a tally.
const (
	packetsSent = iota
	packetsMarked
	packetsDropped
	packetsBypassed
	bytesSent
	bytesMarked
	bytesDropped
	ecnMarked
	firstDropReason
	firstDelayBucket = firstDropReason + len(control.DropReasons) // each holds only its own delays, and the last has no bound
	tallyLength      = firstDelayBucket + len(control.DelayBounds) + 1
)

// tally is every counter of a class.
type tally struct {
	counts       [tallyLength]int64
	delaySeconds float64
}

func tallyOf(c *control.Class) tally {
	t := tally{delaySeconds: c.Delays.SumSeconds, counts: [tallyLength]int64{
		packetsSent: c.Packets.Sent, packetsMarked: c.Packets.Marked, packetsDropped: c.Packets.Dropped, packetsBypassed: c.Packets.Bypassed,
		bytesSent: c.Bytes.Sent, bytesMarked: c.Bytes.Marked, bytesDropped: c.Bytes.Dropped,
		ecnMarked: c.ECNMarked,
	}}
	for i, why := range control.DropReasons {
		t.counts[firstDropReason+i] = *why.In(&c.Drops)
	}
	var below uint64
	for i, upTo := range append(c.Delays.UpTo[:], c.Delays.Count) {
		t.counts[firstDelayBucket+i], below = int64(upTo-below), upTo
	}
	return t
}

func (t *tally) add(other tally) {
	for i, n := range other.counts {
		t.counts[i] += n
	}
	t.delaySeconds += other.delaySeconds
}

// minus also reports whether the other tally fitted within this one.
func (t tally) minus(other tally) (_ tally, fitted bool) {
	fitted = true
	for i, n := range other.counts {
		t.counts[i] -= n
		fitted = fitted && t.counts[i] >= 0
	}
	t.delaySeconds = max(t.delaySeconds-other.delaySeconds, 0) // sums are rounded
	return t, fitted
}

// leafCounters shares out a direction's counters between its leaves.
//
// A direction's counters only grow, but a reload that reshapes the tree can reset a leaf's,
// or hand it the past of others. Prometheus would take either for traffic. So at each scrape
// the direction's growth is shared out, and what no leaf can account for goes to otherClass.
type leafCounters struct {
	seen   tally
	leaves map[string]*leafCounter // by name; those of removed leaves stay until their room is needed
	other  tally
}

type leafCounter struct {
	seen, shown tally
	queued      backlog
}

type backlog struct{ packets, bytes int64 }

// update brings the counters up to date, and returns the backlog that none of them holds.
func (l *leafCounters) update(d *control.Direction) (rest backlog) {
	total := tallyOf(&d.Class)
	growth, _ := total.minus(l.seen)
	l.seen, rest = total, backlog{d.Packets.Queued, d.Bytes.Queued}

	leaves := listedLeaves(d)
	l.trackLeaves(leaves)
	for _, leaf := range leaves {
		a, now := l.leaves[leaf.Name], tallyOf(leaf)
		gain, grew := now.minus(a.seen)
		if left, fitted := growth.minus(gain); grew && fitted {
			a.shown.add(gain)
			growth = left
		}
		a.seen, a.queued = now, backlog{leaf.Packets.Queued, leaf.Bytes.Queued}
		rest = backlog{rest.packets - a.queued.packets, rest.bytes - a.queued.bytes}
	}
	l.other.add(growth)
	return rest
}

func listedLeaves(d *control.Direction) (leaves []*control.Class) {
	if d.Leaf {
		return []*control.Class{&d.Class}
	}
	for i := range d.Classes {
		// The last leaf takes all that matched no class, and is too important to leave out.
		if d.Classes[i].Leaf && (len(leaves) < maxClasses-1 || i == len(d.Classes)-1) {
			leaves = append(leaves, &d.Classes[i])
		}
	}
	return leaves
}

func (l *leafCounters) trackLeaves(leaves []*control.Class) {
	listed := make(map[string]bool, len(leaves))
	for _, leaf := range leaves {
		if listed[leaf.Name] = true; l.leaves[leaf.Name] == nil {
			l.leaves[leaf.Name] = new(leafCounter)
		}
	}
	maps.DeleteFunc(l.leaves, func(name string, a *leafCounter) bool {
		a.queued = backlog{}
		return !listed[name] && len(l.leaves) > maxClasses
	})
}
