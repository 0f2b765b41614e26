package instance

import (
	"time"

	"sluice/internal/histogram"
	"sluice/shaper"
)

// maxTimedClasses bounds the memory for delays, at 5 KB a class. In a second
// with more busy classes than this, the others' delays count only for the direction.
const maxTimedClasses = 256

// window is what a loop has seen leave since the last sample. The loop and the
// sampler swap two of them, so neither waits while the other works.
type window struct {
	byClass []*timedClass // by ID; nil for a class that has sent nothing
	timed   []*timedClass // the first used are in use, and the rest are spare
	used    int
	untimed timedClass // of the root
	busiest *busiest   // nil unless someone is watching
}

type timedClass struct {
	id     shaper.ClassID
	delays histogram.Histogram
}

func (w *window) observe(now time.Duration, p *shaper.Packet) {
	if p.Verdict == shaper.Bypassed {
		return
	}
	w.delaysOf(p.ClassID).AddN(now-p.Arrival-p.LinkDelay, uint64(p.Segments))
	if w.busiest != nil {
		w.busiest.add(flowOf(p), p.Cost)
	}
}

func (w *window) delaysOf(id shaper.ClassID) *histogram.Histogram {
	class := w.byClass[id]
	if class == nil {
		class = w.claim(id)
	}
	return &class.delays
}

func (w *window) claim(id shaper.ClassID) *timedClass {
	if w.used == maxTimedClasses {
		return &w.untimed
	}
	if w.used == len(w.timed) {
		w.timed = append(w.timed, new(timedClass))
	}
	class := w.timed[w.used]
	class.id, w.byClass[id] = id, class
	w.used++
	return class
}

// follow makes room for a plan's classes. What a removed class has seen goes to
// the direction, since another may soon have its ID.
func (w *window) follow(plan *shaper.Plan) {
	if missing := plan.IDs() - len(w.byClass); missing > 0 {
		w.byClass = append(w.byClass, make([]*timedClass, missing)...)
	}
	for _, class := range w.timed[:w.used] {
		if plan.Index(class.id) < 0 {
			w.byClass[class.id], class.id, w.busiest = nil, shaper.Root, nil
		}
	}
}

func (w *window) reset() {
	for _, class := range w.timed[:w.used] {
		w.byClass[class.id], *class = nil, timedClass{}
	}
	w.untimed, w.used, w.busiest = timedClass{}, 0, nil
}
