package daemon

import (
	"time"

	"sluice/internal/daemon/control"
	"sluice/internal/histogram"
	"sluice/policy"
	"sluice/queue"
	"sluice/shaper"
)

const (
	sampleInterval = time.Second
	delayRetention = 10 * time.Second
	// watchRetention is how long the busiest hosts and flows are measured after someone last asked.
	watchRetention = 5 * time.Second
)

// sampler turns one loop's counters and windows into rates and percentiles.
type sampler struct {
	spare        *window
	sampledAt    time.Duration
	watchedUntil time.Time

	classes map[string]*classSample // by path
	hosts   []control.Host
	flows   []control.Flow
}

type classSample struct {
	in, out           queue.Load
	offered, achieved control.Rate
	delay             *control.Delay
	delayAt           time.Duration
	delays            control.DelayCounts
}

// snapshot is a loop's counters at one instant.
type snapshot struct {
	at          time.Duration
	policy      *policy.Policy
	stats       []shaper.Stats
	writeErrors uint64
}

func (l *loop) snapshot() snapshot {
	l.countKept()
	now := l.now()
	return snapshot{now, l.policy, l.engine.Stats(now), l.device.writeErrors}
}

// sample ends the loop's window, which is under the given policy, and begins another.
func (s *sampler) sample(l *loop, p *policy.Policy) (taken snapshot, err error) {
	w := s.spare
	w.reset(p)
	if time.Now().Before(s.watchedUntil) {
		w.busiest = new(busiest)
	}
	if err := l.mailbox.post(func(l *loop) { taken, s.spare, l.window = l.snapshot(), l.window, w }); err != nil {
		return taken, err
	}
	elapsed := taken.at - s.sampledAt
	s.sampledAt = taken.at
	s.updateRates(taken, elapsed)
	s.updateDelays(p)
	s.hosts, s.flows = nil, nil
	if s.spare.busiest != nil {
		s.hosts, s.flows = s.spare.busiest.list(p, elapsed)
	}
	return taken, nil
}

func (s *sampler) updateRates(taken snapshot, elapsed time.Duration) {
	classes := make(map[string]*classSample, len(taken.stats))
	for i, stats := range taken.stats {
		path, out := taken.policy.Classes[i].Path, stats.Sent.Plus(stats.Marked)
		class := s.classes[path]
		if class == nil {
			class = new(classSample)
		}
		// A class that a reload brought may have inherited counters, which are not this second's traffic.
		if s.classes[path] != nil || s.classes == nil {
			class.offered, class.achieved = rateOf(stats.In.Minus(class.in), elapsed), rateOf(out.Minus(class.out), elapsed)
		}
		class.in, class.out, classes[path] = stats.In, out, class
		if s.sampledAt-class.delayAt > delayRetention {
			class.delay = nil
		}
	}
	s.classes = classes
}

func (s *sampler) updateDelays(p *policy.Policy) {
	totals := map[int]*histogram.Histogram{0: &s.spare.untimed}
	for class := len(p.Classes) - 1; class >= 0; class-- {
		delays := totals[class]
		if own := s.spare.byClass[class]; delays == nil {
			delays = own
		} else if own != nil {
			delays.Merge(own)
		}
		if delays == nil || delays.Count() == 0 {
			continue
		}
		s.classes[p.Classes[class].Path].record(delays, s.sampledAt)
		if parent := p.Classes[class].Parent; totals[parent] == nil {
			totals[parent] = delays
		} else {
			totals[parent].Merge(delays)
		}
	}
}

func (c *classSample) record(delays *histogram.Histogram, now time.Duration) {
	c.delay, c.delayAt = &control.Delay{Median: delays.Percentile(50), P99: delays.Percentile(99)}, now
	c.delays.Count += delays.Count()
	c.delays.SumSeconds += delays.Mean().Seconds() * float64(delays.Count())
	for i, bound := range control.DelayBounds {
		c.delays.UpTo[i] += delays.CountUpTo(bound)
	}
}

func rateOf(load queue.Load, over time.Duration) control.Rate {
	return control.Rate{BitsPerSecond: perSecond(8*load.Bytes, over), PacketsPerSecond: perSecond(load.Packets, over)}
}

// perSecond is never negative, though a reload may move waiting packets out of a class.
func perSecond(amount int64, over time.Duration) float64 {
	return float64(max(amount, 0)) / over.Seconds()
}
