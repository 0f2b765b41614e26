package telemetry

import (
	"sluice/internal/daemon/control"
	"sluice/policy"
	"sluice/queue"
	"sluice/shaper"
)

// optionalFields are what a control.Class points to, so that describing one need not allocate.
type optionalFields struct {
	rate, pace, guarantee control.Rate
	burst, tokens         int64
	addresses             int
}

// describeClass takes an index in the policy's Classes.
func (t *Telemetry) describeClass(d *direction, read *shaper.Snapshot, index int, c *control.Class, s *optionalFields) {
	all, stats := read.Plan().Policy().Classes, read.At(index)
	asked := &all[index]
	counts := func(of func(queue.Load) int64) control.Counts {
		return control.Counts{
			In: of(stats.In), Sent: of(stats.Sent), Marked: of(stats.Marked),
			Dropped: of(stats.Dropped), Bypassed: of(stats.Bypassed), Queued: of(stats.Queued),
		}
	}
	*c = control.Class{
		Name: asked.Name, Path: asked.Path, Leaf: asked.Leaf, Exempt: asked.Exempt,
		Rate: storeRate(stats.Rates.Meter.Rate, &s.rate), Pace: storeRate(stats.Rates.Pace, &s.pace), Guarantee: storeRate(stats.Rates.Guarantee, &s.guarantee),
		Packets:   counts(func(l queue.Load) int64 { return l.Packets }),
		Bytes:     counts(func(l queue.Load) int64 { return l.Bytes }),
		ECNMarked: stats.Congested, Link: (*control.Link)(asked.Link),
	}
	t.annotate(d.Name, stats.ID, asked, c)
	for above := asked.Parent; above >= 0; above = all[above].Parent {
		c.Depth++
	}
	for _, why := range control.DropReasons {
		*why.In(&c.Drops) = stats.Drops(why.Reason)
	}
	if asked.Trace != nil {
		c.Trace = asked.Trace.File
	}
	switch s.burst, s.tokens, s.addresses = stats.Rates.Meter.Burst, stats.Tokens, stats.Addresses; {
	case c.Rate == nil:
	case asked.Each == policy.Neither:
		c.Burst, c.Tokens = &s.burst, &s.tokens
	default:
		c.Burst, c.Addresses = &s.burst, &s.addresses
	}
	if sample := d.sampler.of(read.Plan(), index); sample != nil {
		c.Offered, c.Achieved, c.Delay, c.Delays = sample.offered, sample.achieved, sample.delay, sample.delays
	}
}

// storeRate returns nil for a rate that limits nothing.
func storeRate(rate policy.Rate, into *control.Rate) *control.Rate {
	switch {
	case rate.IsZero() || rate.IsUnlimited():
		return nil
	case rate.Packets:
		*into = control.Rate{PacketsPerSecond: rate.PerSecond()}
	default:
		*into = control.Rate{BitsPerSecond: 8 * rate.PerSecond()}
	}
	return into
}
