package shaper

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"sluice/policy"
)

const ms = time.Millisecond

// spaced returns the fates of packets that come one in every gap.
func spaced(t *testing.T, keys string, count int, gap time.Duration) []fate {
	r := newRig(t, "%s", keys)
	for i := range count {
		r.offer(time.Duration(i)*gap, spec{length: 100})
	}
	return r.finish()
}

// wantDistribution is Pearson's test. Its bound is five standard deviations above the mean.
func wantDistribution(t *testing.T, what string, counts []int, chance func(bin int) float64) {
	t.Helper()
	total, statistic, freedom := 0, 0.0, float64(len(counts)-1)
	for _, count := range counts {
		total += count
	}
	for bin, count := range counts {
		want := float64(total) * chance(bin)
		statistic += math.Pow(float64(count)-want, 2) / want
	}
	if !(statistic < freedom+5*math.Sqrt(2*freedom)) {
		t.Errorf("%s are spread as %v, for a χ² of %.1f", what, counts, statistic)
	}
}

// wantRuns checks that the runs of lost packets, or of the others, each end with the same chance at every packet.
func wantRuns(t *testing.T, fates []fate, lost bool, ending float64) {
	t.Helper()
	counts, run := make([]int, int(3/ending)+1), 0
	for _, f := range fates {
		if (f.reason == Loss) == lost {
			run++
		} else if run > 0 {
			counts[min(run, len(counts))-1]++
			run = 0
		}
	}
	wantDistribution(t, fmt.Sprint("runs with lost=", lost), counts, func(bin int) float64 {
		if bin == len(counts)-1 {
			return math.Pow(1-ending, float64(bin))
		}
		return math.Pow(1-ending, float64(bin)) * ending
	})
}

func TestLossIsIndependentOrComesInRuns(t *testing.T) {
	independent := spaced(t, `loss = "20%"`, 50_000, ms)
	wantRuns(t, independent, true, 0.8)
	wantRuns(t, independent, false, 0.2)
	inRuns := spaced(t, `loss = "20%", loss_burst = 4`, 50_000, ms)
	wantRuns(t, inRuns, true, 1.0/4)
	wantRuns(t, inRuns, false, 1.0/16)
}

func TestJitterIsUniformAndReorderSkipsIt(t *testing.T) {
	counts := make([]int, 21)
	for _, f := range spaced(t, `delay = "30ms", jitter = "10ms", reorder = "10%"`, 20_000, time.Second) {
		switch delay := f.departure - f.arrival; {
		case delay != f.linkDelay || delay != 0 && (delay < 20*ms || delay > 40*ms):
			t.Fatalf("%+v", f)
		case delay == 0:
			counts[20]++
		default:
			counts[min((delay-20*ms)/ms, 19)]++
		}
	}
	wantDistribution(t, "delays", counts, func(bin int) float64 { return []float64{0.9 / 20, 0.1}[bin/20] })
}

func TestJitterReordersNothing(t *testing.T) {
	fates := spaced(t, `delay = "10ms", jitter = "10ms"`, 5000, 100*time.Microsecond)
	for i, f := range fates[1:] {
		if f.departure < fates[i].departure || f.departure-f.arrival > 20*ms {
			t.Fatalf("%+v came after %+v", f, fates[i])
		}
	}
}

func TestASeedRepeatsAndAnotherDiffers(t *testing.T) {
	run := func(seed string) []fate { return spaced(t, `delay = "5ms", jitter = "1ms", loss = "5%"`+seed, 500, ms) }
	if !slices.Equal(run(""), run(", seed = 1")) || slices.Equal(run(""), run(", seed = 2")) {
		t.Error("the default seed is not 1, or the seed has no effect")
	}
}

func TestOffloadsChangeNothingOnALink(t *testing.T) {
	const keys = `delay = "5ms", jitter = "2ms", reorder = "3%%", loss = "10%%", loss_burst = 2, class = [{ name = "a", delay = "1ms", loss = "5%%" }]`
	uncut, cut := newRig(t, keys), newRig(t, keys)
	for i := range time.Duration(200) {
		uncut.offer(i*ms, spec{length: 1000, segments: 20})
		for range 20 {
			cut.offer(i*ms, spec{length: 1000})
		}
	}
	uncut.finish()
	cut.finish()
	if !slices.EqualFunc(uncut.fates, cut.fates, func(a, b fate) bool { a.id = b.id; return a == b }) {
		t.Error("super-packets fared differently from their segments")
	}
}

func TestALinkOnlyAddsToWhatTheQueueDid(t *testing.T) {
	const keys = `rate = "8mbit", queue = "fifo", limit = 5000, %s class = [
		{ name = "ssh", match = { dport = 1 }, exempt = true }, { name = "far", match = { dport = 2 } %s }]`
	plain, linked := newRig(t, keys, "", ""), newRig(t, keys, `delay = "40ms", loss = "10%",`, `, delay = "100ms"`)
	for _, r := range []*rig{plain, linked} {
		r.load(time.Second, source{spec{length: 500, port: 1}, 1}, source{spec{length: 1000, port: 2}, 6}, source{spec{length: 1000, port: 3}, 6})
	}
	if inFlight := linked.Stats(linked.time)[0].Queued.Minus(plain.Stats(plain.time)[0].Queued); inFlight.Packets < 75 || inFlight.Packets > 95 {
		t.Errorf("%+v count as queued on the links", inFlight)
	}
	got := linked.finish()
	for i, want := range plain.finish() {
		if want.verdict == Sent {
			want.linkDelay = []time.Duration{1: 0, 2: 140 * ms, 3: 40 * ms}[want.port]
			if got[i].reason == Loss && want.port != 1 {
				want.verdict, want.reason, want.linkDelay = Dropped, Loss, want.linkDelay-40*ms
			}
			want.departure += want.linkDelay
		}
		if got[i] != want {
			t.Fatalf("got %+v, want %+v", got[i], want)
		}
	}
}

func TestAChangeOfDelayHoldsAtOnceAndKeepsOrder(t *testing.T) {
	for next, want := range map[string][]time.Duration{
		`delay = "20s"`:                  {10 * time.Second, 21 * time.Second},
		`delay = "10s", rate = "10mbit"`: {10 * time.Second, 11 * time.Second},
		`delay = "5ms"`:                  {1005 * ms, 1005 * ms},
		`rate = "10mbit"`:                {time.Second, time.Second},
	} {
		r := newRig(t, `delay = "10s"`)
		r.offer(0, spec{length: 100})
		r.runUntil(time.Second)
		r.update(next)
		r.offer(r.time, spec{length: 100})
		if r.finish(); r.fates[0].id != 0 || r.fates[0].departure != want[0] || r.fates[1].departure != want[1] {
			t.Errorf("%s: %+v", next, r.fates)
		}
	}
}

func TestALongFastLinkTakesAboutTheMemoryOfItsBytes(t *testing.T) {
	r := newBoundedRig(t, `rate = "1gbit", delay = "400ms"`)
	r.load(time.Second, source{spec{length: 1500, segments: 44}, 990})
	const inFlight = 50e6
	if total := r.Stats(r.time)[0]; total.Dropped.Packets != 0 || r.pool.totalBytes > 1.2*inFlight {
		t.Errorf("%d bytes are held for %+v", r.pool.totalBytes, total)
	}
}

func writeTrace(t *testing.T, times []int) string {
	path := filepath.Join(t.TempDir(), "link.trace")
	if err := os.WriteFile(path, []byte(strings.Join(strings.Fields(strings.Trim(fmt.Sprint(times), "[]")), "\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestATraceOfOneIsTwelveMegabits(t *testing.T) {
	r := newRig(t, `trace = %q`, writeTrace(t, []int{1}))
	r.load(2*time.Second, source{spec{length: 1100, segments: 3}, 20})
	within(t, "the rate", r.mbit(time.Second, anyPacket), 12, 0.002)
}

func TestATraceAgreesWithASlowModel(t *testing.T) {
	rapid.Check(t, func(check *rapid.T) {
		times := rapid.SliceOfN(rapid.IntRange(0, 6), 1, 8).Draw(check, "times")
		slices.Sort(times)
		times[len(times)-1] = max(times[len(times)-1], 1)
		r := newRig(check, `trace = %q, queue = "fifo", limit = "10m"`, writeTrace(t, times))
		at := time.Duration(0)
		for range rapid.IntRange(1, 40).Draw(check, "packets") {
			at += time.Duration(rapid.IntRange(0, 8).Draw(check, "gap")) * ms / 2
			r.offer(at, spec{length: rapid.IntRange(100, 4000).Draw(check, "length")})
		}
		waiting := r.finish()
		for chance, sent := 0, 0; len(waiting) > 0; chance++ {
			now := time.Duration(chance/len(times)*times[len(times)-1]+times[chance%len(times)]) * ms
			for left := policy.TraceBytes; left > 0 && len(waiting) > 0 && waiting[0].arrival <= now; {
				part := min(left, waiting[0].cost-sent)
				if left, sent = left-part, sent+part; sent == waiting[0].cost {
					if waiting[0].departure != now {
						check.Fatalf("%+v, want it to leave at %v", waiting[0], now)
					}
					waiting, sent = waiting[1:], 0
				}
			}
		}
	})
}
