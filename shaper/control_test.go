package shaper

import (
	"fmt"
	"maps"
	"net/netip"
	"testing"
	"time"

	"pgregory.net/rapid"

	"sluice/policy"
	"sluice/queue"
)

func (r *rig) usage() map[string]int64 {
	used := map[string]int64{}
	r.CollectUsage(func(id ClassID, address netip.Addr, bytes int64) {
		key := r.policy.Classes[r.Plan().Index(id)].Path
		if address.IsValid() {
			key += " " + address.String()
		}
		used[key] += bytes
	})
	return used
}

// overQuota does what the quota controller does.
func overQuota(s *Shaper, id ClassID, address netip.Addr, over bool) {
	rate, why := s.Plan().class(id).asked.Quota.Over, OverQuota
	blocks := rate.IsZero()
	if !over {
		rate, why = policy.Rate{}, NotDropped
	}
	if blocks {
		s.Block(s.now, id, address, why)
	} else if err := s.SetAddressRate(s.now, id, address, rate); err != nil {
		panic(err)
	}
}

func host4(host uint32) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(host)}) }

const nestedQuotas = `quota = "1GB/day", over_quota = "drop", class = [
	{ name = "ssh", match = { dport = 22 }, exempt = true },
	{ name = "lan", match = { dport = 1 }, rate = "8mbit", burst = 2000, exceed = "drop", each = "src", quota = "1GB/day", over_quota = "drop" }]`

func TestQuotasCountWhatIsSent(t *testing.T) {
	r := newRig(t, nestedQuotas)
	r.CountUsage(Root, r.Plan().ID(2))
	for _, s := range []spec{{host: 1, port: 1}, {host: 1, port: 1}, {host: 1, port: 1}, {host: 300, port: 1}, {port: 22}, {port: 2}} {
		s.length = 1000
		r.offer(0, s)
	}
	r.CountSent(1, queue.Load{Packets: 1, Bytes: 70})
	r.CountSent(3, queue.Load{Packets: 1, Bytes: 5})
	if got := r.usage(); !maps.Equal(got, map[string]int64{"": 4005, "/lan 192.0.2.1": 2000, "/lan 2001:db8::12c": 1000}) || len(r.usage()) != 0 {
		t.Errorf("the usage is %v", got)
	}
}

func TestWhoIsCutOff(t *testing.T) {
	r := newRig(t, nestedQuotas)
	check := func(want ...Reason) {
		t.Helper()
		for i, s := range []spec{{host: 1, port: 1}, {host: 2, port: 1}, {port: 2}, {port: 22}} {
			s.length = 100
			r.offer(r.time+time.Second, s)
			if r.runUntil(r.time); r.fates[len(r.fates)-1].reason != want[i] {
				t.Errorf("%+v: %+v", s, r.fates[len(r.fates)-1])
			}
		}
	}
	overQuota(r.Shaper, r.Plan().ID(2), host4(1), true)
	check(OverQuota, NotDropped, NotDropped, NotDropped)
	overQuota(r.Shaper, Root, netip.Addr{}, true)
	check(OverQuota, OverQuota, OverQuota, NotDropped)
	r.update(nestedQuotas)
	check(NotDropped, NotDropped, NotDropped, NotDropped)
}

func TestNothingThatWaitsLeavesAfterTheCut(t *testing.T) {
	r := newRig(t, `rate = "80kbit", limit = "1m", queue = "fifo", quota = "1GB/day", over_quota = "drop"`)
	r.offer(0, spec{length: 1000, segments: 10})
	overQuota(r.Shaper, Root, netip.Addr{}, true)
	r.finish()
	if s := r.Stats(r.time)[0]; s.Sent.Packets != 3 || s.Drops(OverQuota) != 7 {
		t.Errorf("%+v", s)
	}
}

func TestAnAddressOverItsQuotaIsSlowedAlone(t *testing.T) {
	for _, keys := range []string{`rate = "8mbit",`, `rate = "8mbit", exceed = "drop",`, `rate = "8mbit", pace = "50mbit",`, ``} {
		r := newRig(t, `%s each = "src", quota = "1GB/day", over_quota = "1mbit"`, keys)
		run := func(first float64) {
			t.Helper()
			sources := []source{{spec{length: 1000, host: 1, port: 1}, 8}, {spec{length: 1000, segments: 4, host: 2, port: 2}, 8}}
			r.load(time.Second, sources...)
			since := r.time
			r.load(2*time.Second, sources...)
			within(t, keys+" the first", r.mbit(since, onPort(1)), first, 0.01)
			within(t, keys+" the second", r.mbit(since, onPort(2)), 8, 0.01)
		}
		overQuota(r.Shaper, Root, host4(1), true)
		run(1)
		for _, f := range r.fates {
			if f.departure-f.arrival > 150*time.Millisecond {
				t.Fatalf("%s the limit does not follow the rate: %+v", keys, f)
			}
		}
		overQuota(r.Shaper, Root, netip.Addr{}, false)
		run(8)
		r.finish()
	}
}

func TestQuotasAndUpdatesLoseCountOfNothing(t *testing.T) {
	const quota = `quota = "1GB/day", each = "src", `
	policies := rapid.SampledFrom([]string{
		quota + `rate = "1mbit", over_quota = "100kbit"`, quota + `rate = "1mbit", over_quota = "drop"`, quota + `over_quota = "1mbit", queue = "fifo", delay = "1ms"`,
		quota + `rate = "1mbit", exceed = "mark", pace = "2mbit", over_quota = "8kbit", class = [{ name = "a", match = { dport = 1 } }]`,
		quota + `rate = "900pps", meter = "sliding-window", over_quota = "50pps", overhead = "ethernet"`,
	})
	rapid.Check(t, func(t *rapid.T) {
		r := newRig(t, "%s", policies.Draw(t, "first"))
		r.CountUsage(Root)
		drawArrivals(t, 100*time.Microsecond, func(at time.Duration) {
			host := rapid.Uint32Range(1, 3).Draw(t, "host")
			r.offer(at, spec{length: 900, segments: rapid.IntRange(1, 3).Draw(t, "segments"), host: host, port: rapid.Uint16Range(1, 2).Draw(t, "port")})
			switch step := rapid.IntRange(0, 5).Draw(t, "step"); {
			case step < 3:
				overQuota(r.Shaper, Root, host4(host), step > 0)
			case step == 3:
				r.update(policies.Draw(t, "next"))
			}
			r.checkConservation()
		})
		sent := map[string]int64{}
		for _, f := range r.finish() {
			if f.verdict != Dropped {
				sent[" "+f.src.String()] += int64(f.cost)
			}
		}
		if got := r.usage(); !maps.Equal(got, sent) {
			t.Fatalf("counted %v, sent %v", got, sent)
		}
	})
}

func TestQuotasAllocateNothing(t *testing.T) {
	s := New(egress(t, `rate = "1gbit", exceed = "drop", each = "src", quota = "1GB/day", over_quota = "1mbit"`), Options{})
	s.CountUsage(Root)
	overQuota(s, Root, host4(1), true)
	frames, now := [][]byte{spec{length: 100, host: 1}.frame(), spec{length: 100, host: 2}.frame()}, time.Duration(0)
	if allocations := testing.AllocsPerRun(100, func() {
		for _, frame := range frames {
			p := s.NewPacket(len(frame))
			copy(p.Data, frame)
			p.Framing, now = VirtioIP, now+time.Millisecond
			s.Offer(now, p)
			p, _ = s.Next(now)
			s.Release(p)
		}
		s.CollectUsage(func(ClassID, netip.Addr, int64) {})
	}); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestABlockDropsWhatWaitsAtOnce(t *testing.T) {
	for _, keys := range []string{`queue = "fifo"`, `queue = "fair"`, `each = "src"`, `delay = "1s"`} {
		const classes = `class = [{ name = "ssh", match = { dport = 22 }, exempt = true }, { name = "a", rate = "80kbit", limit = "1m", %s }]%s`
		for name, block := range map[string]func(r *rig){
			"a call":   func(r *rig) { r.Block(0, Root, netip.Addr{}, Blocked) },
			"a policy": func(r *rig) { r.update(fmt.Sprintf(classes, keys, `, rate = "drop"`)) },
		} {
			r := newRig(t, classes, keys, "")
			r.offer(0, spec{length: 1000, segments: 10})
			waiting := r.Stats(0)[2].Queued.Packets
			block(r)
			r.offer(0, spec{length: 1000, port: 22})
			r.offer(0, spec{length: 1000})
			r.runUntil(0)
			if s := r.Stats(0)[0]; waiting < 7 || s.Queued.Packets != 0 || s.Drops(Blocked) != waiting+1 {
				t.Errorf("%s, %s: %d waited, and then %+v", keys, name, waiting, s)
			}
			r.Block(0, Root, netip.Addr{}, NotDropped)
			r.offer(0, spec{length: 1000})
			if r.finish(); r.Stats(r.time)[0].Dropped.Packets != waiting+1 {
				t.Errorf("%s, %s: the block was not lifted", keys, name)
			}
		}
	}
}

func TestBlockingAnAddressLeavesOthersInASharedQueue(t *testing.T) {
	for _, keys := range []string{`pace = "80kbit", exceed = "drop"`, `pace = "80kbit"`} {
		r := newRig(t, `rate = "1gbit", each = "src", queue = "fifo", limit = "1m", %s`, keys)
		r.offer(0, spec{length: 1000, host: 3})
		for i := range uint32(10) {
			r.offer(0, spec{length: 1000, host: 1 + i%2})
		}
		r.Block(0, Root, host4(1), Blocked)
		for _, f := range r.finish() {
			if blocked := f.src == host4(1); blocked != (f.reason == Blocked && f.departure == 0) || !blocked && f.verdict != Sent {
				t.Errorf("%s: %+v", keys, f)
			}
		}
	}
}
