package replay

import (
	"math"
	"slices"
	"time"

	"sluice/policy"
	"sluice/shaper"
)

const (
	// totalBins is shared among the directions, and bounds the size of a report.
	totalBins = 8192
	// finestBin doubles to 10 ms, 20 ms and so on, which do not beat against periodic traffic.
	finestBin = 10 * time.Millisecond / 128
	// refillSamples is how often an idle bucket is looked at while it fills.
	refillSamples = 24
)

// Series is a direction's history in a bounded number of bins. Only bins in which
// something happened are kept, so idle years cost nothing; when there are too
// many, their width doubles.
type Series struct {
	Width     time.Duration
	Bins      []Bin
	InPackets bool          // Offered and Shaped count packets, because the policy does
	Metered   *policy.Class // whose tokens are recorded; nil if no class has one shared meter

	engine     *shaper.Shaper
	meteredID  shaper.ClassID
	refillStep time.Duration
	maxBins    int
}

// Bin is what happened from Start for the series' Width.
type Bin struct {
	Start           time.Duration
	Offered, Shaped int64 // bytes or packets
	Marked, Dropped int64 // packets
	MaxDelay        time.Duration

	MaxBacklog, LastBacklog            int64 // bytes
	FirstTokens, MinTokens, LastTokens int64
}

func newSeries(p *policy.Policy, engine *shaper.Shaper, maxBins int) *Series {
	root := &p.Classes[0]
	s := &Series{Width: finestBin, engine: engine, maxBins: maxBins}
	s.InPackets = root.Meter.Rate.Packets || root.Meter.Rate.IsZero() && root.Pace.Packets
	if i := slices.IndexFunc(p.Classes, func(c policy.Class) bool {
		return !c.Meter.Rate.IsZero() && !c.Meter.Rate.IsUnlimited() && c.Each == policy.Neither
	}); i >= 0 {
		s.Metered, s.meteredID = &p.Classes[i], engine.Plan().ID(i)
		refillSeconds := float64(s.Metered.Meter.Burst) / s.Metered.Meter.Rate.PerSecond()
		s.refillStep = time.Duration(min(refillSeconds*1e9/refillSamples, math.MaxInt64/2))
	}
	return s
}

func (s *Series) amount(cost int64) int64 {
	if s.InPackets {
		return 1
	}
	return cost
}

func (s *Series) arrive(now time.Duration, cost int64) {
	s.watchRefill(now)
	s.binAt(now).Offered += s.amount(cost)
}

func (s *Series) depart(p *shaper.Packet) {
	bin := s.binAt(p.Departure)
	if p.Verdict == shaper.Dropped {
		bin.Dropped++
		return
	}
	if p.Verdict == shaper.Marked {
		bin.Marked++
	}
	bin.Shaped += s.amount(int64(p.Cost))
	bin.MaxDelay = max(bin.MaxDelay, queueDelay(p))
}

// settle records the levels once all that happens now has happened.
func (s *Series) settle(now time.Duration, backlogBytes int64) {
	bin, tokens := s.binAt(now), s.tokens(now)
	bin.MaxBacklog, bin.LastBacklog = max(bin.MaxBacklog, backlogBytes), backlogBytes
	bin.MinTokens, bin.LastTokens = min(bin.MinTokens, tokens), tokens
}

// watchRefill samples the tokens in the quiet time before end. It asks the engine, since each meter fills in its own way.
func (s *Series) watchRefill(end time.Duration) {
	if s.Metered == nil || len(s.Bins) == 0 {
		return
	}
	for range 4 * refillSamples { // a deep debt is not followed to its end
		last, step := &s.Bins[len(s.Bins)-1], max(s.refillStep, s.Width)
		if last.LastTokens >= s.Metered.Meter.Burst || end-last.Start-s.Width <= step {
			return
		}
		s.settle(last.Start+step, last.LastBacklog)
	}
}

func (s *Series) tokens(now time.Duration) int64 {
	return s.engine.TokensOf(now, s.meteredID)
}

func (s *Series) binAt(now time.Duration) *Bin {
	var backlog int64
	for len(s.Bins) > 0 {
		last := &s.Bins[len(s.Bins)-1]
		if now-last.Start < s.Width {
			return last
		}
		if backlog = last.LastBacklog; len(s.Bins) < s.maxBins {
			break
		}
		s.widen()
	}
	tokens := s.tokens(now)
	s.Bins = append(s.Bins, Bin{
		Start: now.Truncate(s.Width), MaxBacklog: backlog, LastBacklog: backlog,
		FirstTokens: tokens, MinTokens: tokens, LastTokens: tokens,
	})
	return &s.Bins[len(s.Bins)-1]
}

func (s *Series) widen() {
	s.Width *= 2
	merged := s.Bins[:0]
	for _, bin := range s.Bins {
		bin.Start = bin.Start.Truncate(s.Width)
		if len(merged) == 0 || merged[len(merged)-1].Start != bin.Start {
			merged = append(merged, bin)
		} else {
			merged[len(merged)-1].absorb(&bin)
		}
	}
	s.Bins = merged
}

func (b *Bin) absorb(later *Bin) {
	b.Offered += later.Offered
	b.Shaped += later.Shaped
	b.Marked += later.Marked
	b.Dropped += later.Dropped
	b.MaxDelay = max(b.MaxDelay, later.MaxDelay)
	b.MaxBacklog, b.LastBacklog = max(b.MaxBacklog, later.MaxBacklog), later.LastBacklog
	b.MinTokens, b.LastTokens = min(b.MinTokens, later.MinTokens), later.LastTokens
}
