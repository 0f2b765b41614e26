// Package history records what a direction of a replay did over time, in bounded memory, for the report's charts.
package history

import (
	"math"
	"time"

	"sluice/internal/container"
	"sluice/internal/stats"
	"sluice/policy"
	"sluice/shaper"
)

const (
	// TotalBins is to be shared among the directions. A class has no more than its direction.
	TotalBins = 8192
	// classBinsFactor is how many times a direction's bins its classes have between them.
	classBinsFactor = 32
	// leastClassBins make a chart worth looking at.
	leastClassBins = 32
	// crowdBinsFactor replaces classBinsFactor when there are too many classes for each to have those.
	crowdBinsFactor = 128
	// windowSamples is how often a window meter is looked at in the time that it takes to empty.
	windowSamples = 24

	maxFlows = 32768

	unknownTokens = math.MaxInt64
)

// History is what a direction did over time, and to whom.
type History struct {
	// Series is as in the policy's Classes, with nil for a class that took no packet. The first is the whole direction's.
	Series []*Series
	Flows  *stats.Flows
	Excess Excess

	policy    *policy.Policy
	engine    *shaper.Shaper
	control   Control
	classes   int // that have a series, apart from the first
	classBins int // the most for each of them
	unsettled []*Series
	refilling container.Heap[Series] // window meters, by when to look at them again
	movedAt   time.Duration          // when a controller last changed a limit
}

// Excess describes the packets that a limit delayed, marked or dropped.
type Excess struct {
	Packets, Delayed int64
	From, To         time.Duration // the first one's arrival, and the end of the last one's wait
	Tolerated        int64         // other packets, which were out of profile and yet went on at once and unmarked
}

func (e *Excess) add(p *shaper.Packet) {
	if p.Verdict != shaper.Dropped && stats.QueueDelay(p) > 0 {
		e.Delayed++
	} else if p.Verdict != shaper.Marked && !stats.DroppedByLimit(p) {
		if p.Colour != policy.Green {
			e.Tolerated++
		}
		return
	}
	if e.Packets++; e.Packets == 1 || p.Arrival < e.From {
		e.From = p.Arrival
	}
	e.To = max(e.To, p.Departure-p.LinkDelay)
}

// Control returns the rate that replaces a class's own, if any, and whether the class is blocked.
// Here and below, a class is an index in the policy's Classes.
type Control func(class int) (rate policy.Rate, blocked bool)

// New begins the history of an engine, in at most so many bins.
func New(engine *shaper.Shaper, control Control, maxBins int) *History {
	p := engine.Plan().Policy()
	h := &History{Series: make([]*Series, len(p.Classes)), Flows: stats.NewFlows(maxFlows), policy: p, engine: engine, control: control, classBins: maxBins}
	h.Series[0] = h.newSeries(0, maxBins)
	return h
}

// newSeries begins at the last time from which the class's limits are known to have held.
func (h *History) newSeries(class, maxBins int) *Series {
	p := h.policy
	s := &Series{Class: class, Timeline: Timeline{Width: finestBin, maxBins: maxBins}}
	s.nextSample.Owner = s
	s.describeLimits(p)
	limits := h.limitsOf(s)
	tokens := int64(limits.Burst)
	if p.Classes[class].Meter.StartEmpty && limits.Refill > 0 {
		tokens = int64(min(float64(limits.Burst), float64(limits.Refill)*h.movedAt.Seconds()))
	}
	s.Bins = []Bin{{Start: h.movedAt.Truncate(finestBin), MinTokens: tokens, LastTokens: tokens, MaxLimits: limits, LastLimits: limits}}

	packetsPerSecond := float64(min(limits.Rate, limits.Pace))
	if !s.InPackets {
		packetsPerSecond /= float64(p.MTU)
	}
	s.PeakWindow = peakWindow(packetsPerSecond)
	return s
}

// seriesOf returns a class's series, which it makes on first use.
func (h *History) seriesOf(class int) *Series {
	if h.Series[class] == nil {
		parent := h.seriesOf(h.policy.Classes[class].Parent)
		h.classes++
		h.shareBins()
		s := h.newSeries(class, h.classBins)
		h.Series[class], s.parent, parent.children = s, parent, append(parent.children, s)
	}
	return h.Series[class]
}

// shareBins halves every class's bins when there are too many classes for them.
func (h *History) shareBins() {
	if h.classes*h.classBins <= classBinsFactor*h.Series[0].maxBins || h.classBins/2 < leastClassBins {
		return
	}
	h.classBins /= 2
	for _, s := range h.Series[1:] {
		if s != nil {
			s.Timeline = s.Coarsened(h.classBins)
		}
	}
}

// Arrive records a packet that was offered.
func (h *History) Arrive(now time.Duration, class int, cost int64) {
	for s := h.seriesOf(class); s != nil; s = s.parent {
		h.ration(s)
		s.arrive(now, cost)
		h.unsettle(s)
	}
}

// ration gives one of very many classes bins by its share of the packets, or of those dropped and marked.
// The report charts only the classes that stand out in these ways.
func (h *History) ration(s *Series) {
	root := h.Series[0]
	if budget := int64(crowdBinsFactor * root.maxBins); s != root && int64(h.classes*h.classBins) > budget {
		share := max(budget*s.packets/max(root.packets, 1), budget*s.harmed/max(root.harmed, 1))
		s.maxBins = int(min(max(share, fewestBins), int64(h.classBins)))
	}
}

// Depart records a packet that has left the engine.
func (h *History) Depart(p *shaper.Packet, class int) {
	for s := h.seriesOf(class); s != nil; s = s.parent {
		s.depart(p)
		h.unsettle(s)
	}
	h.Flows.Add(p, class)
	h.Excess.add(p)
}

func (h *History) unsettle(s *Series) {
	if !s.unsettled {
		s.unsettled, h.unsettled = true, append(h.unsettled, s)
	}
}

// Settle records the levels that have changed, once all that happens now has happened.
func (h *History) Settle(now time.Duration) {
	for _, s := range h.unsettled {
		s.unsettled, s.lastPacket = false, now
		h.sample(now, s)
	}
	h.unsettled = h.unsettled[:0]
}

// sample records a series' levels. How a bucket fills from there follows from its limits, but a window must be watched.
func (h *History) sample(now time.Duration, s *Series) {
	var tokens int64
	if s.HasTokens {
		tokens = h.engine.Tokens(now, s.Class)
	}
	s.settle(now, tokens)
	meter := &h.policy.Classes[s.Class].Meter
	if !isWindow(*meter) {
		return
	}
	h.refilling.Remove(&s.nextSample)
	if bin := s.last(); float32(tokens) < bin.LastLimits.Burst {
		// A window that is overdrawn, or that a controller has slowed, is not followed closely for ever.
		step := max(float64(meter.Burst)/meter.Rate.PerSecond()*1e9/windowSamples, float64(s.Width), float64(now-s.lastPacket)/windowSamples)
		h.refilling.Set(&s.nextSample, int64(now+time.Duration(min(step, float64(shaper.Never-now)/2))+1))
	}
}

// WatchUntil samples the window meters in the quiet time before end, since the engine cannot be asked about the past.
func (h *History) WatchUntil(end time.Duration) {
	for h.refilling.Len() > 0 {
		s, due := h.refilling.Top()
		if time.Duration(due) >= end {
			return
		}
		h.sample(time.Duration(due), s)
	}
}

// Changed records the limits that hold for a class, and those below it, once the engine has taken a change.
func (h *History) Changed(now time.Duration, class int) {
	h.movedAt, h.policy = now, h.engine.Plan().Policy() // a step brings another policy, with the same classes
	if s := h.Series[class]; s != nil {
		h.followBelow(now, s)
	}
}

func (h *History) followBelow(now time.Duration, s *Series) {
	if limits := h.limitsOf(s); limits != s.last().LastLimits {
		s.setLimits(now, limits)
		h.sample(now, s)
	}
	for _, child := range s.children {
		h.followBelow(now, child)
	}
}
