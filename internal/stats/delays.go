package stats

import (
	"iter"
	"time"

	"sluice/shaper"
)

// idleIntervals is how many intervals in a row a class may be silent and keep its memory.
const idleIntervals = 8

// Delays has a histogram of one interval for each class that sent something in it.
// The zero value is ready once it has followed a plan.
type Delays struct {
	plan   *shaper.Plan
	byID   []*classDelays   // nil for a class that has sent nothing lately
	active []shaper.ClassID // those that have sent in this interval
}

type classDelays struct {
	Histogram
	idle int // intervals
}

// Reserve makes room for a plan's classes. Calling it before Follow spares the packet loop that work.
func (d *Delays) Reserve(plan *shaper.Plan) {
	d.byID = append(d.byID, make([]*classDelays, max(plan.IDs()-len(d.byID), 0))...)
}

// Follow takes up a plan. The delays of a removed class go to the root, since another class may soon have its ID.
func (d *Delays) Follow(plan *shaper.Plan) {
	d.Reserve(plan)
	d.plan = plan
	for _, id := range d.active {
		if class := d.byID[id]; class != nil && plan.Index(id) < 0 {
			d.of(shaper.Root).Merge(&class.Histogram)
			d.byID[id] = nil
		}
	}
}

// Add counts so many packets of a class, which all waited equally long.
func (d *Delays) Add(id shaper.ClassID, delay time.Duration, packets uint64) {
	d.of(id).AddN(delay, packets)
}

func (d *Delays) of(id shaper.ClassID) *Histogram {
	class := d.byID[id]
	if class == nil {
		class = new(classDelays)
		d.byID[id] = class
	}
	if class.count == 0 {
		d.active = append(d.active, id)
	}
	return &class.Histogram
}

// Drain ends the interval. It yields each class that sent something, children first, with its
// delays and those of all below it. A histogram is valid only until the next one is yielded.
func (d *Delays) Drain() iter.Seq2[shaper.ClassID, *Histogram] {
	return func(yield func(shaper.ClassID, *Histogram) bool) {
		if d.plan == nil {
			return
		}
		classes, wanted := d.plan.Policy().Classes, true
		for index := len(classes) - 1; index >= 0; index-- {
			id := d.plan.ID(index)
			switch class := d.byID[id]; {
			case class == nil:
			case class.count > 0:
				if index > 0 {
					d.of(d.plan.ID(classes[index].Parent)).Merge(&class.Histogram)
				}
				wanted = wanted && yield(id, &class.Histogram)
				*class = classDelays{Histogram: Histogram{entries: class.entries[:0]}} // empty, but with its memory
			default:
				if class.idle++; class.idle > idleIntervals {
					d.byID[id] = nil
				}
			}
		}
		d.plan, d.active = nil, d.active[:0]
	}
}
