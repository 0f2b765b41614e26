package shaper

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// share is a class of the model that the scheduler must follow.
type share struct {
	guarantee, ceiling, demand float64
	priority, weight           int
}

// divide gives each class its guarantee, then pours what is left by priority and weight.
func divide(capacity float64, classes []share) []float64 {
	got := make([]float64, len(classes))
	for i, c := range classes {
		got[i] = min(c.guarantee, c.demand)
		capacity -= got[i]
	}
	for priority := range 8 {
		for poured := true; poured && capacity > 0; {
			poured = false
			for i, c := range classes {
				if drop := 0.0001 * float64(c.weight); c.priority == priority && got[i] < min(c.ceiling, c.demand) {
					got[i], capacity, poured = got[i]+drop, capacity-drop, true
				}
			}
		}
	}
	return got
}

func TestSharesFollowTheModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var classes []share
		var tables []string
		var sources []source
		for i := range rapid.IntRange(2, 4).Draw(t, "classes") {
			c := share{
				guarantee: float64(rapid.IntRange(0, 5).Draw(t, "guarantee")), ceiling: float64(rapid.IntRange(5, 25).Draw(t, "ceiling")),
				demand:   float64(rapid.IntRange(1, 25).Draw(t, "demand")),
				priority: rapid.IntRange(3, 4).Draw(t, "priority"), weight: rapid.IntRange(1, 8).Draw(t, "weight"),
			}
			table := fmt.Sprintf(`name = "c%d", match = { dport = %[1]d }, rate = "%vmbit", priority = %d, weight = %d`, i, c.ceiling, c.priority, c.weight)
			if c.guarantee > 0 {
				table += fmt.Sprintf(`, guarantee = "%vmbit"`, c.guarantee)
			}
			classes, tables = append(classes, c), append(tables, "{"+table+"}")
			sources = append(sources, source{spec{length: rapid.IntRange(500, 1500).Draw(t, "length"), port: uint16(i)}, c.demand})
		}
		r := newRig(t, `%s = "20mbit", queue = "fifo", limit = 30000, class = [%s]`, rapid.SampledFrom([]string{"rate", "pace"}).Draw(t, "bottleneck"), strings.Join(tables, ", "))
		r.load(2500*time.Millisecond, sources...)
		for i, want := range divide(20, classes) {
			// A few packets are the finest that two seconds can measure.
			if got := r.mbit(500*time.Millisecond, onPort(uint16(i))); got < want*0.98-0.03 || got > want*1.02+0.03 {
				t.Fatalf("class %d got %.3f Mbit/s, want %.3f", i, got, want)
			}
		}
		r.finish()
	})
}

func TestNestedClassesLendWhatTheyLeaveUnused(t *testing.T) {
	r := newRig(t, `rate = "100mbit", class = [
		{ name = "office", match = { dport = "1-2" }, guarantee = "60%%", rate = "80%%", class = [
			{ name = "calls", match = { dport = 1 }, guarantee = "25%%" },
			{ name = "files", weight = 3 }] },
		{ name = "guests", match = { dport = 3 }, weight = 3 }]`)
	calls, files, guests := source{spec{length: 1200, port: 1}, 100}, source{spec{length: 1500, segments: 44, port: 2}, 100}, source{spec{length: 1500, port: 3}, 100}
	for _, phase := range []struct {
		sources []source
		want    [3]float64
	}{
		{[]source{calls, files, guests}, [3]float64{32.5, 37.5, 30}},
		{[]source{calls, files}, [3]float64{35, 45, 0}},
		{[]source{files, guests}, [3]float64{0, 70, 30}},
		{[]source{guests}, [3]float64{0, 0, 100}},
	} {
		r.load(2*time.Second, phase.sources...)
		for i, want := range phase.want {
			within(t, fmt.Sprint("at ", r.time, " port ", i+1), r.mbit(r.time-time.Second, onPort(uint16(i+1))), want, 0.02)
		}
	}
}

func TestExemptClassPassesWhenAllElseIsDropped(t *testing.T) {
	r := newRig(t, `rate = "1bit", start = "empty", exceed = "drop", pace = "1bit", class = [{ name = "ssh", match = { port = 22 }, exempt = true, set_dscp = "CS2" }]`)
	r.load(time.Second, source{spec{length: 1000, port: 22}, 1}, source{spec{length: 1000, host: 1000, port: 22}, 1}, source{spec{length: 1000, port: 80}, 1})
	for _, f := range r.finish() {
		if passed := f.verdict == Sent && f.departure == f.arrival && f.dscp == 16; passed != (f.port == 22) {
			t.Fatalf("%+v", f)
		}
	}
}

func TestPacketThatOneMeterDropsCostsTheOthersNothing(t *testing.T) {
	r := newRig(t, `rate = "10mbit", exceed = "drop", class = [{ name = "flood", match = { dport = 1 }, rate = "1mbit", exceed = "drop" }]`)
	r.load(3*time.Second, source{spec{length: 1000, port: 1}, 100}, source{spec{length: 1000, port: 2}, 8})
	within(t, "the flood", r.mbit(time.Second, onPort(1)), 1, 0.01)
	within(t, "the other class", r.mbit(time.Second, onPort(2)), 8, 0.01)
}

func TestEachAddressHasItsOwnBucket(t *testing.T) {
	for _, exceed := range []string{"queue", "drop"} {
		r := newRig(t, `pace = "100mbit", each = "src", rate = "2mbit", exceed = %q, queue = "fifo"`, exceed)
		r.load(3*time.Second, source{spec{length: 1000, host: 1, port: 1}, 20}, source{spec{length: 1000, host: 1000, port: 2}, 5}, source{spec{length: 1000, host: 2, port: 3}, 1})
		for port, want := range map[uint16]float64{1: 2, 2: 2, 3: 1} {
			within(t, fmt.Sprint(exceed, ": port ", port), r.mbit(time.Second, onPort(port)), want, 0.01)
		}
		for _, f := range r.finish() {
			if f.port == 3 && f.departure-f.arrival > time.Millisecond {
				t.Fatalf("%s: an address within its rate waited behind others: %+v", exceed, f)
			}
		}
		if left := r.Stats(r.time + time.Second)[0].Addresses; left != 0 {
			t.Errorf("%s: %d idle addresses are kept", exceed, left)
		}
	}
}

func TestHundredThousandAddressesAreAllHeldToTheirRate(t *testing.T) {
	const hosts = 100_000
	r := newRig(t, `each = "src", rate = "1pps", burst = 1, exceed = "drop"`)
	for i := range uint32(2 * hosts) {
		r.offer(time.Duration(i), spec{length: 60, host: 256 + i%hosts})
	}
	if total := r.Stats(r.time)[0]; total.Sent.Packets != hosts || total.Addresses != hosts {
		t.Errorf("%+v", total)
	}
}

func TestAPacketRateIsSharedByPackets(t *testing.T) {
	for _, keys := range []string{`rate = "1000pps"`, `rate = "1000pps", class = [{ name = "small", match = { dport = 1 } }]`} {
		r := newRig(t, "%s", keys)
		r.load(5*time.Second, source{spec{length: 60, host: 1, port: 1}, 0.96}, source{spec{length: 1500, host: 2, port: 2}, 24})
		within(t, keys+": small packets", r.mbit(time.Second, onPort(1)), 0.24, 0.02)
		within(t, keys+": large packets", r.mbit(time.Second, onPort(2)), 6, 0.02)
	}
}

func TestAnIdleAddressStartsEmptyAgainWhoeverAsksForStats(t *testing.T) {
	for _, ask := range []bool{false, true} {
		r := newRig(t, `rate = "1mbit", each = "src", start = "empty", exceed = "drop"`)
		r.offer(0, spec{length: 1000})
		if r.runUntil(100 * time.Second); ask {
			r.Stats(r.time)
		}
		r.offer(101*time.Second, spec{length: 1000})
		if got := r.finish()[1].verdict; got != Dropped {
			t.Errorf("asked %v: the packet was %v", ask, got)
		}
	}
}
