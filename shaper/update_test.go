package shaper

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func (r *rig) update(keys string) {
	r.runUntil(r.time)
	r.Update(r.time, egress(r.t, "%s", keys))
}

func TestUpdatesLoseAndReorderNothing(t *testing.T) {
	policies := rapid.SampledFrom([]string{
		`rate = "1mbit", queue = "fifo", limit = "1m"`,
		`rate = "2mbit", limit = "1m", overhead = "ethernet"`,
		`pace = "500pps", limit = "1m"`,
		`rate = "1mbit", meter = "sliding-window", each = "src", limit = "1m"`,
		`rate = "1mbit", meter = "fixed-window", each = "src", limit = "1m"`,
		`pace = "1mbit", limit = "1m", class = [{ name = "a", match = { dport = 1 }, guarantee = "50%", rate = "60%" }]`,
		`pace = "1mbit", limit = "1m", class = [{ name = "b", match = { dport = 2 }, exempt = true }, { name = "a", each = "src", rate = "50%" }]`,
	})
	rapid.Check(t, func(t *rapid.T) {
		r := newRig(t, "%s", policies.Draw(t, "first"))
		drawArrivals(t, 100*time.Microsecond, func(at time.Duration) {
			r.offer(at, spec{length: 200, segments: rapid.IntRange(1, 3).Draw(t, "segments"), host: rapid.Uint32Range(1, 2).Draw(t, "host"), port: rapid.Uint16Range(1, 2).Draw(t, "port")})
			if rapid.Bool().Draw(t, "update") {
				r.update(policies.Draw(t, "next"))
				r.checkConservation()
			}
		})
		r.runUntil(r.time)
		r.Flush(r.time + time.Duration(rapid.IntRange(0, 5e7).Draw(t, "flush")))
		r.finish()
		latest := map[[2]any]uint64{}
		for _, f := range r.fates {
			flow := [2]any{f.src, f.port}
			if f.verdict == Dropped || f.id < latest[flow] {
				t.Fatalf("lost or overtaken: %+v", f)
			}
			latest[flow] = f.id
		}
	})
}

func TestUpdatesGiveNoFreshBurstAndKeepTheShares(t *testing.T) {
	const classes = `, class = [{ name = "a", match = { dport = 1 }, weight = 3 }]`
	for _, pair := range [][2]string{
		{`rate = "8mbit", burst = "100k"` + classes, `rate = "8mbit", burst = "200k"` + classes},
		{`pace = "8mbit"` + classes, `pace = "8000001bit"` + classes},
		{`rate = "8mbit", each = "src"`, `rate = "8mbit", each = "src", burst = "1m"`},
	} {
		r := newRig(t, "%s", pair[0])
		for i := range 1000 {
			r.load(3*time.Millisecond, source{spec{length: 1000, port: 1}, 8}, source{spec{length: 1000, port: 2}, 8})
			r.update(pair[i%2])
		}
		within(t, pair[0], r.mbit(time.Second, anyPacket), 8, 0.005)
		if total := r.Stats(r.time)[0]; total.Drops(AQM) == 0 || total.In.Packets != 6000 {
			t.Errorf("%s: CoDel or the counters started afresh: %+v", pair[0], total)
		}
		if len(r.classes) > 1 {
			within(t, "the weighted class", r.mbit(time.Second, onPort(1)), 6, 0.02)
		}
	}
}

func TestBucketKeepsItsTokensUpToTheNewBurst(t *testing.T) {
	r := newRig(t, `rate = "8kbit", burst = 10000`)
	r.offer(0, spec{length: 1000})
	for _, step := range []struct {
		keys string
		want int64
	}{{`rate = "1gbit", burst = "1m"`, 9000}, {`rate = "8kbit", burst = 4000, meter = "srtcm"`, 4000}, {`rate = "9pps", burst = 7`, 7}} {
		if r.update(step.keys); r.Tokens(0, 0) != step.want {
			t.Errorf("%s: %d tokens, want %d", step.keys, r.Tokens(0, 0), step.want)
		}
	}
}

func TestQueueOverASmallerLimitDrains(t *testing.T) {
	r := newRig(t, `pace = "100mbit", limit = 100000`)
	for range 100 {
		r.offer(0, spec{length: 1000})
	}
	r.update(`pace = "100mbit", limit = 5000`)
	r.offer(0, spec{length: 1000})
	if r.finish(); r.Stats(r.time)[0].Dropped.Packets != 1 {
		t.Errorf("one arrival cost %d packets", r.Stats(r.time)[0].Dropped.Packets)
	}
}

func TestFrequentUpdatesStarveNoMeter(t *testing.T) {
	for _, meter := range []string{"token-bucket", "fixed-window", "sliding-window"} {
		keys := func(i int) string {
			return fmt.Sprintf(`rate = "%dkbit", burst = "1s", exceed = "drop", meter = %q`, 8000+i%2, meter)
		}
		r := newRig(t, "%s", keys(0))
		for i := range 24 {
			r.load(500*time.Millisecond, source{spec{length: 1000}, 10})
			r.update(keys(i + 1))
		}
		within(t, meter, r.mbit(6*time.Second, anyPacket), 8, 0.02)
	}
}
