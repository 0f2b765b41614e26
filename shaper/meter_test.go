package shaper

import (
	"fmt"
	"math/big"
	"testing"
	"time"

	"pgregory.net/rapid"

	"sluice/policy"
)

func TestEachColourHasItsAction(t *testing.T) {
	const af11, af12, af13 = 10 << 2, 12 << 2, 14 << 2
	const meter = `meter = "srtcm", rate = "1kbit", burst = 1000, excess_burst = 1000`
	for _, c := range []struct {
		keys    string
		classes [3]uint8
		want    string
	}{
		{meter, [3]uint8{}, "green sent CS0, yellow marked LE, red dropped CS0, "},
		{meter + `, green = "mark AF11", yellow = "send", red = "AF13"`, [3]uint8{}, "green marked AF11, yellow sent CS0, red marked AF13, "},
		{meter + `, colour_aware = true`, [3]uint8{af13, af12, af11}, "red dropped AF13, yellow marked LE, green sent AF11, "},
		{`rate = "1kbit", burst = 1000, exceed = "mark", dscp = "CS1", set_dscp = "EF"`, [3]uint8{}, "green sent EF, yellow marked CS1, yellow marked CS1, "},
	} {
		r, got := newRig(t, "%s", c.keys), ""
		for _, class := range c.classes {
			r.offer(0, spec{length: 1000, class: class})
		}
		for _, f := range r.finish() {
			got += fmt.Sprint(f.colour, f.verdict, f.dscp, ", ")
		}
		if got != c.want {
			t.Errorf("%s\ngives %s\nwant  %s", c.keys, got, c.want)
		}
	}
}

// Each simple meter is checked against its definition, over the packets that it has admitted.
func TestSimpleMetersAgreeWithTheirDefinitions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		kind := rapid.SampledFrom([]string{"leaky-bucket", "fixed-window", "sliding-window"}).Draw(t, "meter")
		perSecond, burst, unit := rapid.Int64Range(1, 1e8).Draw(t, "rate"), rapid.Int64Range(100, 10_000).Draw(t, "burst"), "B/s"
		perPacket := rapid.Bool().Draw(t, "pps")
		if perPacket {
			burst, unit = burst/1000+1, "pps"
		}
		r := newRig(t, `meter = %q, rate = "%d%s", burst = %d, exceed = "drop"`, kind, perSecond, unit, burst)
		drawArrivals(t, time.Duration(burst*1e9/perSecond/4), func(at time.Duration) { r.offer(at, spec{length: rapid.IntRange(28, 1500).Draw(t, "length")}) })

		windows := func(d time.Duration) *big.Rat {
			return new(big.Rat).Mul(rational(int64(d)), big.NewRat(perSecond, burst*1e9))
		}
		floor := func(r *big.Rat) time.Duration { return -ceiling(r.Neg(r)) }
		var admitted []fate
		water, previous := rational(0), time.Duration(0)
		for _, f := range r.finish() {
			if perPacket {
				f.cost = 1
			}
			if water.Sub(water, new(big.Rat).Mul(windows(f.arrival-previous), rational(burst))); water.Sign() < 0 {
				water = rational(0)
			}
			previous = f.arrival
			used := rational(0)
			for _, a := range admitted {
				if kind == "fixed-window" && floor(windows(a.arrival)) == floor(windows(f.arrival)) || kind == "sliding-window" && floor(windows(f.arrival-a.arrival)) == 0 {
					used.Add(used, rational(int64(a.cost)))
				}
			}
			if kind == "leaky-bucket" {
				used.Set(water)
			}
			conforms := used.Add(used, rational(int64(f.cost))).Cmp(rational(burst)) <= 0
			if conforms != (f.verdict == Sent) {
				t.Fatalf("packet %d was %v", f.id, f.verdict)
			}
			if conforms {
				admitted = append(admitted, f)
				water.Add(water, rational(int64(f.cost)))
			}
		}
	})
}

func TestFixedWindowLetsDoubleThroughAtItsEdge(t *testing.T) {
	for kind, want := range map[string]int64{"token-bucket": 10, "leaky-bucket": 10, "sliding-window": 10, "fixed-window": 20} {
		r := newRig(t, `meter = %q, rate = "10pps", burst = 10, exceed = "drop"`, kind)
		for i := range 40 {
			r.offer(time.Second-20+time.Duration(i), spec{length: 100})
		}
		if got := r.Stats(r.time)[0].Sent.Packets; got != want {
			t.Errorf("%s let %d through, want %d", kind, got, want)
		}
	}
}

func TestEveryMeterHoldsItsRate(t *testing.T) {
	for _, kind := range []string{"token-bucket", "leaky-bucket", "fixed-window", "sliding-window"} {
		for _, profile := range []string{`rate = "8mbit", burst = 10000`, `rate = "1000pps", burst = 10`, `rate = "8mbit", burst = 250`} {
			r := newRig(t, `meter = %q, %s`, kind, profile)
			r.load(3*time.Second, source{spec{length: 1000, segments: 7}, 12})
			within(t, kind+", "+profile, r.mbit(time.Second, anyPacket), 8, 0.005)
		}
	}
	for _, meter := range []string{`meter = "srtcm"`, `meter = "trtcm", excess_rate = "1500pps"`, `meter = "rfc4115", excess_rate = "500pps"`} {
		r := newRig(t, `rate = "1000pps", %s`, meter)
		r.load(3*time.Second, source{spec{length: 1000}, 20})
		within(t, meter, r.mbit(time.Second, func(f fate) bool { return f.colour == policy.Green }), 8, 0.005)
	}
}
