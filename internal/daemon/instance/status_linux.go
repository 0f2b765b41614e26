package instance

import (
	"time"

	"sluice/internal/daemon/control"
	"sluice/internal/packet"
	"sluice/policy"
	"sluice/queue"
	"sluice/shaper"
)

// Status returns the counters as they are now, and the rates and delays of the last sample.
// It leaves out what only the process knows, such as its name and uptime.
func (in *Instance) Status(withBusiest bool) control.Status {
	in.mu.Lock()
	defer in.mu.Unlock()
	status := control.Status{Shaping: in.state.Shaping, Reason: in.state.Reason, DryRun: in.dryRun, Offload: in.Offloads(), MTU: in.state.MTU}
	status.QuotaWarnings = in.quotaWarnings()
	if status.Shaping && status.DryRun {
		status.Shaping, status.Reason = false, "this is a dry run, which counts what it would do"
	}
	for _, d := range in.directions {
		read, err := d.readCounters(nil)
		if err != nil {
			status.Shaping, status.Reason = false, err.Error()
			continue
		}
		described := d.describe(read)
		in.describeControllers(d.name, read.plan, described)
		if withBusiest {
			d.sampler.watchedUntil = time.Now().Add(watchRetention)
			described.Hosts, described.Flows = d.sampler.hosts, d.sampler.flows
		}
		if d.name == policy.Egress {
			status.Egress = described
		} else {
			status.Ingress = described
		}
	}
	in.describeFollower(&status)
	return status
}

// Offloads reports whether super-packets reach the engine whole.
func (in *Instance) Offloads() bool {
	framing := in.loops[0].framing
	return framing == packet.VirtioIP || framing == packet.VirtioEthernet
}

func (d *direction) describe(read counters) *control.Direction {
	classes := make([]control.Class, len(read.stats))
	for i := range classes {
		asked := &read.plan.Policy().Classes[i]
		classes[i] = describeClass(asked, &read.stats[i])
		if asked.Parent >= 0 {
			classes[i].Depth = classes[asked.Parent].Depth + 1
		}
		if sample := d.sampler.of(read.plan, i); sample != nil {
			classes[i].Offered, classes[i].Achieved = sample.offered, sample.achieved
			classes[i].Delay, classes[i].Delays = sample.delay, sample.delays
		}
	}
	return &control.Direction{Class: classes[0], Classes: classes[1:], KernelDrops: d.port.KernelDrops(), WriteErrors: read.writeErrors, FastPathPackets: read.fastPathPackets}
}

func describeClass(asked *policy.Class, stats *shaper.Stats) control.Class {
	counts := func(of func(queue.Load) int64) control.Counts {
		return control.Counts{
			In: of(stats.In), Sent: of(stats.Sent), Marked: of(stats.Marked),
			Dropped: of(stats.Dropped), Bypassed: of(stats.Bypassed), Queued: of(stats.Queued),
		}
	}
	class := control.Class{
		Name: asked.Name, Leaf: asked.Leaf, Exempt: asked.Exempt,
		Rate: describeRate(stats.Rates.Meter.Rate), Pace: describeRate(stats.Rates.Pace), Guarantee: describeRate(stats.Rates.Guarantee),
		Packets:   counts(func(l queue.Load) int64 { return l.Packets }),
		Bytes:     counts(func(l queue.Load) int64 { return l.Bytes }),
		ECNMarked: stats.Congested, Link: (*control.Link)(asked.Link),
	}
	for _, why := range control.DropReasons {
		*why.In(&class.Drops) = stats.Drops(why.Reason)
	}
	if asked.Trace != nil {
		class.Trace = asked.Trace.File
	}
	switch {
	case class.Rate == nil:
	case asked.Each == policy.Neither:
		class.Burst, class.Tokens = &stats.Rates.Meter.Burst, &stats.Tokens
	default:
		class.Burst, class.Addresses = &stats.Rates.Meter.Burst, &stats.Addresses
	}
	return class
}

func describeRate(rate policy.Rate) *control.Rate {
	switch {
	case rate.IsZero() || rate.IsUnlimited():
		return nil
	case rate.Packets:
		return &control.Rate{PacketsPerSecond: rate.PerSecond()}
	}
	return &control.Rate{BitsPerSecond: 8 * rate.PerSecond()}
}
