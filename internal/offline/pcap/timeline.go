package pcap

import (
	"fmt"
	"math"
	"slices"
	"time"
)

const (
	day  = 24 * time.Hour
	year = 365 * day

	// A step of more than leap, either way, is more likely the clock's than the traffic's.
	leap = day
	// horizon is where virtual time stops, which leaves room in a Duration for any queue to drain.
	horizon = 150 * year
)

// endOfPcap is the last second that a classic file can hold, in 2106.
var endOfPcap = time.Unix(math.MaxUint32, 0)

// Timeline gives each packet of a capture an arrival time that never steps
// back, whatever its stamp says:
//
//   - A packet with no stamp, or with an earlier one than the latest, arrives
//     together with the packet before it.
//   - So does a stray: one stamped more than a day away from both its neighbours.
//   - After a lasting leap back, time goes on from where it stood.
//   - A lasting leap ahead is idle time, shortened to a day if it would end after 2106.
type Timeline struct {
	reader Stream
	now    time.Duration
	origin time.Time // what to stamp on time zero
	latest time.Time // the stamp that now stands for; zero before the first

	// Telling a stray from a lasting leap takes one packet of look-ahead.
	ahead    Packet
	aheadErr error
	hasAhead bool

	missing, stepsBack, strays, leapsBack, leapsAhead anomaly
}

// anomaly counts one kind of strange timestamp.
type anomaly struct {
	count, firstPacket uint64
	largest            time.Duration
}

func (o *anomaly) note(packet uint64, size time.Duration) {
	if o.count++; o.count == 1 {
		o.firstPacket = packet
	}
	o.largest = max(o.largest, size.Abs())
}

// NewTimeline reads from r.
func NewTimeline(r Stream) *Timeline { return &Timeline{reader: r, origin: time.Unix(0, 0)} }

// Origin returns the time of the first stamped packet, or 1970 if no capture could hold that.
func (t *Timeline) Origin() time.Time { return t.origin }

// Read is like Stream.Read, and also returns the time since the first packet arrived.
func (t *Timeline) Read(p *Packet) (arrival time.Duration, err error) {
	if t.hasAhead {
		*p, err, t.hasAhead = t.ahead, t.aheadErr, false
	} else {
		err = t.reader.Read(p)
	}
	if err != nil {
		return t.now, err
	}

	switch step := p.Time.Sub(t.latest); {
	case p.Time.IsZero():
		t.missing.note(p.Number, 0)
	case t.latest.IsZero():
		t.latest = p.Time
		if p.Time.After(t.origin) && p.Time.Before(endOfPcap) {
			t.origin = p.Time
		}
	case step.Abs() > leap:
		t.followLeap(p, step)
	case step < 0:
		t.stepsBack.note(p.Number, step)
	default:
		t.now, t.latest = min(t.now+step, horizon), p.Time
	}
	return t.now, nil
}

func (t *Timeline) followLeap(p *Packet, step time.Duration) {
	p.Data = slices.Clone(p.Data)
	t.aheadErr, t.hasAhead = t.reader.Read(&t.ahead), true
	if t.aheadErr == nil && t.ahead.Time.Sub(t.latest).Abs() <= leap && t.ahead.Time.Sub(p.Time).Abs() > leap {
		t.strays.note(p.Number, step)
		return
	}
	t.latest = p.Time
	if step < 0 {
		t.leapsBack.note(p.Number, step)
		return
	}
	t.leapsAhead.note(p.Number, step)
	if step > endOfPcap.Sub(t.origin)-t.now {
		step = leap
	}
	t.now = min(t.now+step, horizon)
}

// Warnings describes each kind of strange timestamp met so far.
func (t *Timeline) Warnings() []string {
	var warnings []string
	for _, kind := range []struct {
		anomaly
		what, treatment string
	}{
		{t.missing, "the timestamp is missing", "taken to arrive with the packet before"},
		{t.stepsBack, "the timestamp steps back", "time stands still until the stamps catch up"},
		{t.strays, "the timestamp leaps away and straight back", "taken to arrive with the packet before"},
		{t.leapsBack, "the timestamp leaps back", "time goes on from where it stood"},
		{t.leapsAhead, "the timestamp leaps ahead", "the gap counts as idle time, which lowers mean rates"},
	} {
		if kind.count == 0 {
			continue
		}
		where, by := fmt.Sprintf("at packet %d", kind.firstPacket), " by "
		if kind.count > 1 {
			where, by = fmt.Sprintf("at %d packets, first %s", kind.count, where), " by up to "
		}
		if kind.largest > 0 {
			kind.what += by + roughly(kind.largest)
		}
		warnings = append(warnings, fmt.Sprintf("%s %s: %s", kind.what, where, kind.treatment))
	}
	return warnings
}

func roughly(d time.Duration) string {
	switch {
	case d == math.MaxInt64:
		return "centuries"
	case d > year:
		return fmt.Sprintf("%.1f years", float64(d)/float64(year))
	case d > day:
		return fmt.Sprintf("%.1f days", float64(d)/float64(day))
	}
	return d.String()
}
