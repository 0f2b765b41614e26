package daemon

import (
	"os"
	"time"

	"sluice/internal/daemon/control"
	"sluice/policy"
	"sluice/queue"
	"sluice/shaper"
)

// Status returns the counters as they are now, and the rates and delays of the last sample.
func (d *daemon) Status(withBusiest bool) control.Status {
	d.mu.Lock()
	defer d.mu.Unlock()
	status := control.Status{
		Dev: d.address.Dev, Netns: d.address.Netns, PID: os.Getpid(), Version: d.options.Version,
		Shaping: d.state.Shaping, Reason: d.state.Reason, DryRun: d.options.DryRun, MTU: d.state.MTU, Config: d.request.ConfigFile,
		UptimeSeconds: time.Since(d.started).Seconds(), Changes: d.changes, RefusedChanges: d.refusedChanges,
	}
	if status.Shaping && status.DryRun {
		status.Shaping, status.Reason = false, "this is a dry run, which counts what it would do"
	}
	for _, lane := range d.lanes {
		var taken snapshot
		if err := d.post(lane, func(l *loop) { taken = l.snapshot() }); err != nil {
			status.Shaping, status.Reason = false, err.Error()
			continue
		}
		status.Offload = lane.port.Virtio
		direction := lane.describe(taken)
		if withBusiest {
			lane.sampler.watchedUntil = time.Now().Add(watchRetention)
			direction.Hosts, direction.Flows = lane.sampler.hosts, lane.sampler.flows
		}
		if taken.policy.Direction == policy.Egress {
			status.Egress = direction
		} else {
			status.Ingress = direction
		}
	}
	return status
}

func (lane *lane) describe(taken snapshot) *control.Direction {
	classes := make([]control.Class, len(taken.stats))
	for i := range classes {
		asked := &taken.policy.Classes[i]
		classes[i] = describeClass(asked, &taken.stats[i])
		if asked.Parent >= 0 {
			classes[i].Depth = classes[asked.Parent].Depth + 1
		}
		if sample := lane.sampler.classes[asked.Path]; sample != nil {
			classes[i].Offered, classes[i].Achieved = sample.offered, sample.achieved
			classes[i].Delay, classes[i].Delays = sample.delay, sample.delays
		}
	}
	return &control.Direction{Class: classes[0], Classes: classes[1:], KernelDrops: lane.port.KernelDrops(), WriteErrors: taken.writeErrors}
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
		Rate: describeRate(asked.Meter.Rate), Pace: describeRate(asked.Pace), Guarantee: describeRate(asked.Guarantee),
		Packets: counts(func(l queue.Load) int64 { return l.Packets }),
		Bytes:   counts(func(l queue.Load) int64 { return l.Bytes }),
		Drops: control.Drops{
			Profile: stats.Drops(shaper.OutOfProfile), Full: stats.Drops(shaper.QueueFull),
			Evicted: stats.Drops(shaper.Evicted), AQM: stats.Drops(shaper.AQM),
		},
		ECNMarked: stats.Congested,
	}
	switch {
	case class.Rate == nil:
	case asked.Each == policy.Neither:
		class.Burst, class.Tokens = &asked.Meter.Burst, &stats.Tokens
	default:
		class.Burst, class.Addresses = &asked.Meter.Burst, &stats.Addresses
	}
	return class
}

func describeRate(rate policy.Rate) *control.Rate {
	switch {
	case rate.IsZero():
		return nil
	case rate.Packets:
		return &control.Rate{PacketsPerSecond: rate.PerSecond()}
	}
	return &control.Rate{BitsPerSecond: 8 * rate.PerSecond()}
}
