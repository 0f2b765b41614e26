package metrics

import "sluice/internal/daemon/api"

// otherClass labels what belongs to no listed leaf. No class's name starts with a slash.
const otherClass = "/other"

// mostRemoved bounds the removed classes that keep their series.
const mostRemoved = 256

// direction shares out a direction's counters between its classes.
//
// A direction's counters only grow, but a reload that reshapes the tree can reset a leaf's,
// or hand it the past of others. Prometheus would take either for traffic. So at each scrape
// the direction's growth is shared out, and what no leaf can account for goes to otherClass.
type direction struct {
	labels   string
	answered bool          // at the last scrape
	status   api.Direction // without what would keep its snapshot in memory
	seen     tally

	root, other     *row
	leaves, parents rowSet
	listed          []*row // the root, and the classes that the policy has now
	hidden          int
}

func newDirection(labels string) *direction {
	return &direction{
		labels: labels, root: &row{isParent: true}, other: &row{name: otherClass},
		leaves: rowSet{byName: map[string]*row{}}, parents: rowSet{byName: map[string]*row{}},
	}
}

// update returns d brought up to date, or a new direction if there was none or its interface was made anew.
func (d *direction) update(interfaceLabels, name string, status *api.Direction, most int) *direction {
	if d != nil {
		d.answered = false
	}
	if status == nil {
		return d
	}
	total := tallyOf(&status.Class)
	if d == nil || total.isBehind(&d.seen) {
		d = newDirection(interfaceLabels + "," + label("direction", name))
	}
	growth, _ := total.minus(d.seen)
	d.seen, d.root.settings, d.status, d.answered = total, settingsOf(&status.Class, ""), *status, true
	classes := status.Classes
	d.status.Classes, d.status.Class = nil, api.Class{Packets: status.Packets, Bytes: status.Bytes}
	if status.Leaf {
		classes = []api.Class{status.Class}
	}
	d.shareOut(growth, classes, most)
	return d
}

func (d *direction) shareOut(growth tally, classes []api.Class, most int) {
	// A scrape that is under way keeps the lists that it has.
	d.listed, d.hidden = append(make([]*row, 0, len(d.listed)), d.root), 0
	d.leaves.begin()
	d.parents.begin()
	unclaimed, waiting := growth, backlog{d.status.Packets.Queued, d.status.Bytes.Queued}
	lineage := []string{label("parent", "/")}
	for i := range classes {
		c := &classes[i]
		depth := max(c.Depth, 1)
		if lineage = lineage[:depth]; !c.Leaf {
			lineage = append(lineage, label("parent", c.Name+"/"))
		}
		var r *row
		switch {
		case !c.Leaf && d.parents.listed < most:
			r = d.parents.list(c)
			r.count(c, growth)
		// The last leaf takes all that matched no class, and is too important to leave out.
		case c.Leaf && (d.leaves.listed < most-1 || i == len(classes)-1):
			r = d.leaves.list(c)
			unclaimed = r.count(c, unclaimed)
			waiting = backlog{waiting.packets - r.queued.packets, waiting.bytes - r.queued.bytes}
		default:
			d.hidden++
			continue
		}
		r.settings, d.listed = settingsOf(c, lineage[depth-1]), append(d.listed, r)
	}
	d.other.corrected, d.other.queued = new(*d.other.shown()), waiting
	d.other.corrected.add(unclaimed)
	// With no bound to speak of, removed subscribers must not pile up either.
	d.parents.end(min(most, d.parents.listed+mostRemoved))
	d.leaves.end(min(most, d.leaves.listed+mostRemoved))
	d.leaves.rows = append(d.leaves.rows, d.other)
}
