package shaper

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"sluice/policy"
)

func (r *rig) setRate(mbit float64) {
	r.t.Helper()
	if err := r.SetRate(r.time, Root, policy.BitsPerSecond(int64(mbit*1e6))); err != nil {
		r.t.Fatalf("%v", err)
	}
}

func TestWhatDerivesFromAMovedRateIsAsIfItWereWritten(t *testing.T) {
	const keys = `%s = "%dmbit", class = [
		{ name = "share", match = { dport = 1 }, rate = "50%%", guarantee = "10%%", limit = "50ms", class = [
			{ name = "each", rate = "50%%", each = "src", burst = "2s" }] },
		{ name = "fixed", match = { dport = 2 }, rate = "3mbit", burst = "40k", limit = "90k" },
		{ name = "colours", match = { dport = 3 }, rate = "20%%", meter = "trtcm", excess_rate = "40%%", pace = "80%%" }]`
	rapid.Check(t, func(t *rapid.T) {
		key, to := rapid.SampledFrom([]string{"rate", "pace"}).Draw(t, "key"), rapid.IntRange(1, 10_000).Draw(t, "to")
		from := rapid.IntRange(1, 10_000).Draw(t, "from")
		moved := newRig(t, keys, key, from)
		for _, step := range [][2]int{{to, to}, {0, from}} {
			moved.setRate(float64(step[0]))
			want := egress(t, keys, key, step[1])
			for i, stats := range moved.Stats(0) {
				got, want := stats.Rates, want.Classes[i]
				if got.Meter != want.Meter || got.Pace != want.Pace || got.Guarantee != want.Guarantee || got.Drain != want.Drain || got.Limit != want.Limit {
					t.Fatalf("%s runs at %+v, want %+v", want.Name, got, want)
				}
			}
		}
	})
}

func TestTrafficFollowsAMovedRate(t *testing.T) {
	for keys, share := range map[string]float64{
		`rate = "8mbit"`: 1, `pace = "8mbit"`: 1, `rate = "8mbit", each = "src"`: 1,
		`rate = "8mbit", exceed = "drop", each = "src"`:             1,
		`rate = "8mbit", exceed = "drop", meter = "fixed-window"`:   1,
		`rate = "8mbit", exceed = "drop", meter = "sliding-window"`: 1,
		`rate = "8mbit", class = [{ name = "a", rate = "25%" }]`:    0.25,
	} {
		r := newRig(t, "%s", keys)
		for _, mbit := range []float64{2, 16, 4} {
			// A controller never leaves a rate alone.
			for i := range 100 {
				r.setRate(mbit + float64(i%3)/1000)
				r.load(30*time.Millisecond, source{spec{length: 1000}, 20})
			}
			within(t, keys, r.mbit(r.time-2*time.Second, anyPacket), mbit*share, 0.02)
		}
		r.finish()
	}
}

func TestSleepersGoSoonerWhenTheirRateRises(t *testing.T) {
	for _, keys := range []string{`rate = "1bit"`, `pace = "1bit"`, `rate = "1bit", each = "src"`, `rate = "10bit", class = [{ name = "a", rate = "10%" }]`} {
		r := newRig(t, `%s, limit = "1m", queue = "fifo"`, keys)
		for i := range uint32(500) {
			r.offer(0, spec{length: 1500, host: i % 100})
		}
		r.runUntil(time.Second)
		r.setRate(1000)
		if r.runUntil(1100 * time.Millisecond); len(r.fates) != 500 {
			t.Errorf("%s: only %d have left", keys, len(r.fates))
		}
	}
}

func TestGuaranteesThatNoLongerFitShrinkInProportion(t *testing.T) {
	r := newRig(t, `rate = "20mbit", class = [
		{ name = "a", match = { dport = 1 }, guarantee = "12mbit" }, { name = "b", match = { dport = 2 }, guarantee = "4mbit", priority = 0 }]`)
	r.setRate(8)
	r.load(3*time.Second, source{spec{length: 500, port: 1}, 10}, source{spec{length: 1500, port: 2}, 10})
	// They take four fifths, as they did of the written rate, and the rest goes by priority.
	within(t, "a", r.mbit(time.Second, onPort(1)), 4.8, 0.01)
	within(t, "b", r.mbit(time.Second, onPort(2)), 1.6+1.6, 0.01)
}

func TestSetRateRefusesWhatItCannotMove(t *testing.T) {
	r, fine := newRig(t, `rate = "1mbit", class = [{ name = "a", match = { dport = 1 } }]`), policy.BitsPerSecond(1e6)
	for want, err := range map[string]error{
		"no class":       r.SetRate(0, 9, fine),
		"neither a rate": r.SetRate(0, r.Plan().ID(1), fine),
		"above zero":     r.SetRate(0, Root, policy.Rate{Count: 1}),
		"does not count": r.SetRate(0, Root, policy.Rate{Count: 1, Per: time.Second, Packets: true}),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// crowded returns a shaper with so many classes, and packets waiting in the first thousand.
func crowded(t fataler, classes, waiting int) (r *rig, keys string) {
	var tables []string
	for i := range classes {
		tables = append(tables, fmt.Sprintf(`{ name = "c%d", match = { src = "%v" }, rate = "10%%" }`, i, hostAddress(uint32(256+i))))
	}
	keys = "class = [" + strings.Join(tables, ",") + "]"
	r = newRig(t, `rate = "100mbit", start = "empty", %s`, keys)
	for i := range waiting {
		r.offer(0, spec{length: 1500, host: uint32(256 + i%min(classes, 1000))})
	}
	return r, keys
}

func TestSetRateAndSnapshotAllocateNothing(t *testing.T) {
	r, _ := crowded(t, 100, 1000)
	var snapshot Snapshot
	mbit := 1.0
	if allocations := testing.AllocsPerRun(100, func() {
		mbit++
		_ = r.SetRate(0, Root, policy.BitsPerSecond(int64(mbit*1e6)))
		_ = r.SetRate(0, 1, policy.BitsPerSecond(int64(mbit*1e5)))
		r.Snapshot(0, &snapshot)
	}); allocations != 0 || snapshot.At(1).Rates.Meter.Rate != policy.BitsPerSecond(int64(mbit*1e5)) {
		t.Errorf("%v allocations, and %+v", allocations, snapshot.At(1))
	}
}

// BenchmarkChange times what a change takes of the packet thread, with 10,000 classes.
func BenchmarkChange(b *testing.B) {
	r, keys := crowded(b, 10_000, 80_000)
	for name, id := range map[string]ClassID{"root": Root, "leaf": 1} {
		b.Run("SetRate/"+name, func(b *testing.B) {
			b.ReportAllocs()
			for bits := int64(1e7); b.Loop(); bits++ {
				_ = r.SetRate(0, id, policy.BitsPerSecond(bits))
				r.Next(0)
			}
		})
	}
	r, _ = crowded(b, 10_000, 1000)
	for name, other := range map[string]string{"every rate": `rate = "90mbit"`, "every shape": `rate = "100mbit", queue = "fifo"`} {
		policies := [2]*policy.Policy{egress(b, "%s, %s", other, keys), egress(b, `rate = "100mbit", %s`, keys)}
		b.Run("Apply/"+name, func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				b.StopTimer()
				plan := r.Prepare(policies[i%2])
				b.StartTimer()
				r.Apply(0, plan)
				r.Next(0)
			}
		})
	}
	for _, changed := range []bool{false, true} {
		b.Run(fmt.Sprint("Snapshot/every rate changed=", changed), func(b *testing.B) {
			var snapshot Snapshot
			for bits := int64(1e7); b.Loop(); bits += 1000 {
				if changed {
					_ = r.SetRate(0, Root, policy.BitsPerSecond(bits))
				}
				r.Snapshot(0, &snapshot)
			}
		})
	}
}
