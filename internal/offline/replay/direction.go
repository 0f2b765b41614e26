package replay

import (
	"fmt"
	"math"
	"time"

	"sluice/internal/offline/pcap"
	"sluice/internal/stats"
	"sluice/policy"
	"sluice/shaper"
)

// Direction is the engine of one direction in one scenario, and the record of what it did.
type Direction struct {
	Policy        *policy.Policy
	Total         stats.Counters
	Classes       []*stats.Counters // as in Policy.Classes; nil for a class that took no packet
	PeakBacklog   int64             // bytes
	LastDeparture time.Duration

	History *History // only if Options.Detail was set

	engine       *shaper.Shaper
	probe        shaper.Packet // never offered
	controllers  *controllers  // shared with the other direction; nil without schedules and quotas
	wake         time.Duration
	backlogBytes int64
	checkers     []*checker // shared with the other direction

	smallestBurst        []int64 // in bytes, of the meters on each class's way
	oversize, worstBytes int64   // packets that cost more than that, and the dearest of them
}

func newDirection(p *policy.Policy) *Direction {
	d := &Direction{
		Policy: p, Classes: make([]*stats.Counters, len(p.Classes)), smallestBurst: make([]int64, len(p.Classes)),
		engine: shaper.New(p, shaper.Options{BoundMemory: true}), wake: shaper.Never,
	}
	for i, class := range p.Classes {
		burst := int64(math.MaxInt64)
		if class.Parent >= 0 && !class.Exempt {
			burst = d.smallestBurst[class.Parent]
		}
		if meter := class.Meter; !meter.Rate.IsZero() && !meter.Rate.Packets {
			burst = min(burst, meter.Burst)
		}
		d.smallestBurst[i] = burst
	}
	return d
}

func (d *Direction) keepDetail(bins int) {
	d.History = newHistory(d, bins)
}

func (d *Direction) watchUntil(now time.Duration) {
	if d.History != nil {
		d.History.watchUntil(now)
	}
}

// exceedsBurst reports whether a packet is longer than the MTU, and than a bucket on its way.
func (d *Direction) exceedsBurst(a *Arrival) bool {
	if a.Header.Length <= d.Policy.MTU {
		return false
	}
	d.probe.Data = a.payload()
	a.describe(&d.probe)
	return d.engine.ExceedsBurst(&d.probe)
}

// describe tells the engine what the capture knows of a packet, besides its bytes.
func (a *Arrival) describe(p *shaper.Packet) {
	p.WireLength, p.Framing, p.Context = a.WireLength-a.Offset, a.Framing, shaper.Context{}
	if a.Context != nil {
		p.Context = *a.Context
	}
}

func (d *Direction) offer(a *Arrival, id packetID) {
	d.watchUntil(a.At)
	payload := a.payload()
	p := d.engine.NewPacket(min(len(payload), pcap.SnapLength)) // No more is written, and the engine counts no buffer of megabytes.
	copy(p.Data, payload)
	a.describe(p)
	p.ID = uint64(id)
	d.engine.Offer(a.At, p)
	if !a.Header.Bypass {
		cost := int64(d.Policy.Overhead.Cost(a.Header.Length))
		d.backlogBytes += cost
		if d.History != nil {
			d.History.arrive(a.At, d.classOf(p), cost)
		}
	}
}

// next counts and returns a packet whose fate is settled by now, or returns nil.
func (d *Direction) next(now time.Duration) *shaper.Packet {
	p, wake := d.engine.Next(now)
	switch {
	case p == nil:
		d.wake, d.PeakBacklog = wake, max(d.PeakBacklog, d.backlogBytes)
		if d.History != nil {
			d.History.settle(now)
		}
	case p.Verdict == shaper.Bypassed:
		d.Total.Add(p)
	default:
		d.count(p)
	}
	return p
}

// classOf returns the index of a packet's class in Policy.Classes.
func (d *Direction) classOf(p *shaper.Packet) int { return d.engine.Plan().Index(p.ClassID) }

func (d *Direction) count(p *shaper.Packet) {
	class, cost := d.classOf(p), int64(p.Cost)
	d.backlogBytes -= cost
	if d.Classes[class] == nil {
		d.Classes[class] = new(stats.Counters)
	}
	d.Classes[class].Add(p)
	for _, c := range d.checkers {
		c.add(d.Policy.Direction, class, p)
	}
	if p.Verdict != shaper.Dropped {
		d.LastDeparture = p.Departure
	}
	if cost > d.smallestBurst[class] {
		d.oversize, d.worstBytes = d.oversize+1, max(d.worstBytes, cost)
	}
	if d.History != nil {
		d.History.depart(p, class)
	}
}

func (d *Direction) sumClasses() {
	for _, class := range d.Classes {
		if class != nil {
			d.Total.Merge(class)
		}
	}
}

func (d *Direction) warnings() []string {
	return append(d.oversizeWarnings(), d.subscriberWarnings()...)
}

// subscriberWarnings catches a list that faces the wrong way, under which everything seems to fit.
func (d *Direction) subscriberWarnings() []string {
	coverage := stats.CoverageOf(d.Policy, d.Total.Impact().Offered, func(class int) int64 {
		if d.Classes[class] == nil {
			return 0
		}
		return d.Classes[class].Packets.In
	})
	if !coverage.IsPoor() {
		return nil
	}
	return []string{fmt.Sprintf("%v: %s", d.Policy.Direction, coverage.Warning("--local"))}
}

func (d *Direction) oversizeWarnings() []string {
	if d.oversize == 0 {
		return nil
	}
	advice := "raise --burst"
	if d.worstBytes > int64(d.Policy.Overhead.Cost(d.Policy.MTU)) {
		advice += ", since only TCP packets whose headers were captured can be cut into segments"
	}
	return []string{fmt.Sprintf("%v: %s larger than the burst (up to %d bytes) and never in profile; %s",
		d.Policy.Direction, packetsAre(d.oversize), d.worstBytes, advice)}
}

// NotableClasses returns the indexes of at most so many classes: those that suffered most, and the busiest.
func (d *Direction) NotableClasses(most int) []int {
	impacts := make([]stats.Impact, len(d.Classes))
	for i, class := range d.Classes {
		if class != nil {
			impacts[i] = class.Impact()
		}
	}
	return stats.Notable(impacts, most)
}
