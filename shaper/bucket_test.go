package shaper

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"sluice/policy"
)

// checkEnvelope checks b + r·t over every pair of departures.
func checkEnvelope(t fataler, fates []fate, burst, bitsPerSecond int64) {
	t.Helper()
	for first := range fates {
		bytes := int64(0)
		for _, f := range fates[first:] {
			bytes += int64(f.cost)
			if elapsed := f.departure - fates[first].departure; bytes > burst+policy.BitsPerSecond(bitsPerSecond).Over(elapsed) {
				t.Fatalf("%d bytes left in %v, under a burst of %d at %d bit/s", bytes, elapsed, burst, bitsPerSecond)
			}
		}
	}
}

func TestInProfileTrafficKeepsToTheEnvelope(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rate, burst := rapid.Int64Range(1000, 1e11).Draw(t, "rate"), rapid.Int64Range(1500, 100_000).Draw(t, "burst")
		exceed := rapid.SampledFrom([]string{"queue", "drop", "mark"}).Draw(t, "exceed")
		r := newRig(t, `rate = "%dbit", burst = %d, exceed = %q, queue = %q, meter = %q`, rate, burst, exceed,
			rapid.SampledFrom([]string{"fair", "fifo"}).Draw(t, "queue"),
			rapid.SampledFrom([]string{"token-bucket", "leaky-bucket", "sliding-window"}).Draw(t, "meter"))
		drawArrivals(t, time.Duration(1500*8e9/rate), func(at time.Duration) {
			r.offer(at, spec{
				length: rapid.IntRange(60, 1500).Draw(t, "length"), segments: rapid.IntRange(1, 4).Draw(t, "segments"),
				host: rapid.SampledFrom([]uint32{1, 1000}).Draw(t, "host"),
			})
		})
		r.finish()
		var inProfile []fate
		for _, f := range r.fates {
			if f.verdict == Sent {
				inProfile = append(inProfile, f)
			}
		}
		if r.policy.Classes[0].Meter.Kind == policy.SlidingWindow {
			burst *= 2 // it may pass b at each end of an interval one window long
		}
		checkEnvelope(t, inProfile, burst, rate)
	})
}

func TestBacklogReachesTheRateExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rate, length := rapid.Int64Range(1, 1e12).Draw(t, "rate"), rapid.IntRange(28, 1500).Draw(t, "length")
		r := newRig(t, `rate = "%dbit", start = "empty", queue = "fifo", limit = "1g"`, rate)
		for range 200 {
			r.offer(0, spec{length: length})
		}
		if got, want := r.finish()[199].departure, ceiling(nanosecondsFor(rational(200*int64(length)), rate)); got != want {
			t.Fatalf("the last left at %d, want %d", got, want)
		}
	})
}

func TestPacerSpacesEveryPacket(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pace := rapid.Int64Range(1, 1e10).Draw(t, "pace")
		r := newRig(t, `pace = "%dbit"`, pace)
		drawArrivals(t, time.Duration(500*8e9/pace), func(at time.Duration) {
			r.offer(at, spec{length: rapid.IntRange(28, 1500).Draw(t, "length"), port: rapid.Uint16Range(1, 3).Draw(t, "port")})
		})
		r.finish()
		earliest := time.Duration(0)
		for _, f := range r.fates {
			if f.verdict == Dropped {
				continue
			}
			if f.departure < earliest {
				t.Fatalf("a packet left at %d, before %d", f.departure, earliest)
			}
			earliest = f.departure + time.Duration(int64(f.cost)*8e9/pace)
		}
	})
}

func TestDefaultBurstDoesNotDefeatTheLimit(t *testing.T) {
	r := newRig(t, `rate = "500kbit", queue = "fifo", limit = "1m"`)
	for range 30 {
		r.offer(0, spec{length: 1000})
	}
	if got := r.finish()[29].departure; got != 432*time.Millisecond {
		t.Errorf("the last left after %v", got)
	}
}

func TestLateWakeUpsLoseNoRate(t *testing.T) {
	const packets, gap, late = 100_000, 80 * time.Microsecond, 50 * time.Microsecond
	for _, limiter := range []string{`pace = "10mbit"`, `rate = "10mbit", burst = 100`} {
		s := New(egress(t, `%s, queue = "fifo", limit = "1g"`, limiter), Options{})
		frame := spec{length: 100}.frame()[10:]
		for range packets {
			s.Offer(0, &Packet{Data: frame})
		}
		now := time.Duration(0)
		for left := packets; left > 0; {
			if p, wake := s.Next(now); p != nil {
				left--
			} else {
				now = wake + late
			}
		}
		if want := (packets-1)*gap + late; now != want {
			t.Errorf("%s: the last left at %v, want %v", limiter, now, want)
		}
	}
}

func TestAStallIsMadeUpForByAtMostTwoMilliseconds(t *testing.T) {
	r := newRig(t, `pace = "8mbit", queue = "fifo", limit = "1m"`)
	for range 200 {
		r.offer(0, spec{length: 100})
	}
	r.runUntil(0)
	r.time = time.Second
	if r.runUntil(time.Second); len(r.fates) != 1+21 {
		t.Errorf("%d packets left after the stall, want those of 2 ms and the one that was due", len(r.fates)-1)
	}
}

func TestExtremeTimesNeitherOverflowNorRunBackwards(t *testing.T) {
	for _, rate := range []string{"1bit", "1tbit"} {
		r := newRig(t, `rate = %q, burst = 3000, exceed = "drop"`, rate)
		for _, at := range []time.Duration{0, 0, 0, 290 * 365 * 24 * time.Hour, time.Second, 0} {
			r.offer(at, spec{length: 1500})
		}
		var got string
		for _, f := range r.finish() {
			got += fmt.Sprint(f.verdict, " ")
		}
		if want := "sent sent dropped sent sent dropped "; got != want {
			t.Errorf("at %s: %s, want %s", rate, got, want)
		}
	}
}

func TestSuperPacketOverTheBurstIsCutAndNothingSticks(t *testing.T) {
	r := newRig(t, `rate = "12mbit", burst = 3000, queue = "fifo"`)
	r.offer(0, spec{length: 1500, segments: 44})
	r.offer(0, spec{length: 75})
	fates := r.finish()
	checkEnvelope(t, fates, 3000, 12e6)
	if last := fates[44]; last.verdict != Sent || last.departure != 42*time.Millisecond+50*time.Microsecond {
		t.Errorf("the small packet: %+v", last)
	}
}

func TestSuperPacketPassesWholeWhereTheRateAllows(t *testing.T) {
	const class = `class = [{ name = "a", match = { dport = 1 } }]`
	for keys, want := range map[string]struct{ alone, besideAnother int }{
		`rate = "10mbit"`:                  {1, 1},
		`rate = "100mbit"`:                 {16, 4},
		`rate = "100mbit", ` + class:       {16, 4},
		`rate = "100mbit", burst = 18000`:  {6, 4},
		`rate = "1gbit", pace = "100mbit"`: {4, 4},
		`rate = "1gbit"`:                   {44, 44},
	} {
		for flows, want := range []int{want.alone, want.besideAnother} {
			s := New(egress(t, `start = "empty", %s`, keys), Options{})
			for port := range uint16(flows + 1) {
				s.Offer(0, &Packet{Data: spec{length: 1500, segments: 44, port: port}.frame(), Framing: VirtioIP})
			}
			_, due := s.Next(0)
			if p, _ := s.Next(due); p.Segments != want {
				t.Errorf("under %s a piece of one of %d flows has %d segments, want %d", keys, flows+1, p.Segments, want)
			}
		}
	}
}

func TestIPv4AndIPv6ShareTheLimitAndItsRules(t *testing.T) {
	r := newRig(t, `class = [{ name = "both", match = { dport = 1 }, rate = "10mbit" }]`)
	r.load(2*time.Second, source{spec{length: 1000, host: 1, port: 1}, 10}, source{spec{length: 1000, host: 1000, port: 1}, 10})
	within(t, "their sum", r.mbit(time.Second, anyPacket), 10, 0.002)
}

func TestBypassedFramesAreFreeAndCounted(t *testing.T) {
	s := New(egress(t, `rate = "1bit", start = "empty"`), Options{})
	s.Offer(0, &Packet{Data: append(make([]byte, 12), 0x08, 0x06), Framing: Ethernet})
	p, _ := s.Next(0)
	if total := s.Stats(0)[0]; p == nil || p.Verdict != Bypassed || total.Bypassed.Packets != 1 || total.In.Bytes != 0 {
		t.Errorf("ARP gives %+v and %+v", p, total)
	}
}

func TestFlushSendsOnWhatWaits(t *testing.T) {
	r := newRig(t, `rate = "1mbit", each = "src", start = "empty"`)
	for i := range 20 {
		r.offer(time.Duration(i), spec{length: 1000, host: uint32(i % 3)})
	}
	r.Flush(20)
	r.finish()
	for i, f := range r.fates {
		if f.id != uint64(i) || f.verdict != Sent || f.departure != 20 {
			t.Fatalf("packet %d: %+v", i, f)
		}
	}
}

func TestALateCallerGetsAtMostOneFurtherBurst(t *testing.T) {
	for keys, burst := range map[string]int{
		`rate = "40mbit", burst = 5000`:                                           5,
		`rate = "40mbit", burst = 5000, each = "src"`:                             5,
		`rate = "40mbit", burst = 5000, meter = "fixed-window"`:                   5,
		`rate = "40mbit", burst = 5000, meter = "sliding-window"`:                 5,
		`rate = "1gbit", class = [{ name = "a", rate = "40mbit", burst = 5000 }]`: 5,
		`rate = "400mbit", burst = 5000`:                                          5,
	} {
		for _, late := range []time.Duration{2 * ms, 30 * ms} {
			if got := packetsAfterAStall(t, keys, late); got < burst || got > 2*burst {
				t.Errorf("%s: %d packets left at once after %v, want one or two bursts of %d", keys, got, late, burst)
			}
		}
	}
	const tinyBurstBeside = `rate = "40mbit", burst = 50000, class = [{ name = "a", match = { dport = 9 }, rate = "40mbit", burst = 1500 }]`
	if got := packetsAfterAStall(t, tinyBurstBeside, 30*ms); got != 50+10 {
		t.Errorf("%d packets left, want a burst and 2 ms whatever another class's burst", got)
	}
}

func packetsAfterAStall(t *testing.T, keys string, stall time.Duration) int {
	r := newRig(t, `%s, queue = "fifo", limit = "1m"`, keys)
	for range 200 {
		r.offer(0, spec{length: 1000})
	}
	r.runUntil(0)
	r.fates, r.time = nil, stall
	r.runUntil(stall)
	return len(r.fates)
}
