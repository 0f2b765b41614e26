package daemon

import (
	"time"

	"sluice/internal/histogram"
	"sluice/policy"
	"sluice/shaper"
)

// maxTimedClasses bounds the memory for delays, at 5 KB a class. In a second
// with more busy classes than this, the others' delays count only for the direction.
const maxTimedClasses = 256

// window is what a loop has seen leave since the last sample. The loop and the
// sampler swap two of them, so neither waits while the other works.
type window struct {
	byClass []*histogram.Histogram // nil for a class that has sent nothing
	untimed histogram.Histogram
	spare   []*histogram.Histogram
	timed   int
	busiest *busiest // nil unless someone is watching
}

func newWindow(p *policy.Policy) *window {
	return &window{byClass: make([]*histogram.Histogram, len(p.Classes))}
}

func (w *window) observe(now time.Duration, p *shaper.Packet) {
	if p.Verdict == shaper.Bypassed {
		return
	}
	delays := w.byClass[p.Class]
	if delays == nil {
		delays = w.claim(p.Class)
	}
	delays.AddN(now-p.Arrival, uint64(p.Segments))
	if w.busiest != nil {
		w.busiest.observe(p)
	}
}

func (w *window) claim(class int) *histogram.Histogram {
	if w.timed == maxTimedClasses {
		return &w.untimed
	}
	if w.timed == len(w.spare) {
		w.spare = append(w.spare, new(histogram.Histogram))
	}
	w.byClass[class] = w.spare[w.timed]
	w.timed++
	return w.byClass[class]
}

// reset empties the window for use under the policy.
func (w *window) reset(p *policy.Policy) {
	for _, delays := range w.spare[:w.timed] {
		*delays = histogram.Histogram{}
	}
	w.byClass = append(w.byClass[:0], make([]*histogram.Histogram, len(p.Classes))...)
	w.untimed, w.timed, w.busiest = histogram.Histogram{}, 0, nil
}

// renumber moves the delays so far to the classes of a new policy.
func (w *window) renumber(from, to *policy.Policy) {
	byPath := make(map[string]*histogram.Histogram, w.timed)
	for class, delays := range w.byClass {
		if delays != nil {
			byPath[from.Classes[class].Path] = delays
		}
	}
	w.byClass = make([]*histogram.Histogram, len(to.Classes))
	for class := range w.byClass {
		w.byClass[class] = byPath[to.Classes[class].Path]
	}
	w.busiest = nil // its flows name the old classes
}
