package shaper

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"sluice/internal/packet"
	"sluice/queue"
)

func newBoundedRig(t fataler, keys string, args ...any) *rig {
	t.Helper()
	return &rig{Shaper: New(egress(t, keys, args...), Options{BoundMemory: true}), t: t}
}

// wantSpared checks that memory ran short, that it cost port 1 nothing, and that the budget holds.
func (r *rig) wantSpared() {
	r.t.Helper()
	if r.held.bytes > r.memoryBudget || r.held.bytes < r.memoryBudget*9/10 {
		r.t.Fatalf("%d bytes are held under a budget of %d", r.held.bytes, r.memoryBudget)
	}
	if slices.ContainsFunc(r.finish(), func(f fate) bool { return f.port == 1 && f.verdict != Sent }) {
		r.t.Fatalf("others' backlog cost a light sender a packet")
	}
}

func TestFloodOfNewAddressesIsBoundedAndSparesOtherClasses(t *testing.T) {
	for _, flooded := range []string{`each = "src", rate = "1kbit"`, `each = "src", rate = "1kbit", exceed = "mark"`, `limit = "8m"`} {
		r := newBoundedRig(t, `pace = "10mbit", class = [{ name = "flooded", match = { dport = 1 }, %s }]`, flooded)
		for i := range uint32(200_000) {
			r.offer(time.Duration(i)*time.Microsecond, spec{length: 48, host: 256 + i, port: 1})
			if i%2000 == 0 { // 4 Mbit/s, which is within the other class's half
				r.offer(r.time, spec{length: 1000, port: 2})
			}
		}
		if held := r.addresses.byKey.Len(); held > maxAddresses || r.pool.totalBytes > packet.LeastMemoryBudget+1<<20 {
			t.Errorf("%s: %d addresses and %d bytes of packets are held", flooded, held, r.pool.totalBytes)
		}
		if slices.ContainsFunc(r.finish(), func(f fate) bool { return f.port == 2 && f.verdict != Sent }) {
			t.Errorf("%s: the flood cost another class a packet", flooded)
		}
	}
}

func TestManyBackloggedClassesCostALightOneNothing(t *testing.T) {
	const classes, burstPackets = 40, 700
	var tables []string
	for port := 1; port <= classes+1; port++ {
		tables = append(tables, fmt.Sprintf(`{ name = "c%d", match = { dport = %[1]d } }`, port))
	}
	for _, queue := range []string{"fair", "fifo"} {
		r := newBoundedRig(t, `pace = "100mbit", queue = %q, class = [%s]`, queue, strings.Join(tables, ","))
		for i := range classes * burstPackets {
			r.offer(time.Duration(i)*12*time.Microsecond, spec{length: 1500, port: uint16(2 + i/burstPackets)})
			if i%800 == 0 {
				r.offer(r.time, spec{length: 1400, port: 1})
			}
		}
		r.wantSpared()
	}
}

func TestManyBackloggedAddressesCostALightOneNothing(t *testing.T) {
	r, dice := newBoundedRig(t, `rate = "1mbit", each = "src"`), rand.New(rand.NewPCG(1, 2))
	for i := range 100_000 {
		r.offer(time.Duration(i)*4*time.Microsecond, spec{length: 1500, host: 1000 + dice.Uint32N(1500), port: 2})
		if i%25_000 >= 24_996 {
			r.offer(r.time, spec{length: 1500, host: 1, port: 1})
		}
	}
	r.wantSpared()
}

func TestRemainsOfSuperPacketsStayWithinTheBudget(t *testing.T) {
	r := newBoundedRig(t, `rate = "1gbit"`)
	for i := range 3000 {
		r.offer(time.Duration(i)*52*time.Microsecond, spec{length: 1500, segments: 44, port: uint16(2 + i)})
	}
	r.wantSpared()
}

func TestClassesShareTheNodesOfTheirAddresses(t *testing.T) {
	const hosts = 1000
	r := newRig(t, `pace = "10mbit", class = [
		{ name = "a", match = { dport = 0 }, each = "src", rate = "1mbit" }, { name = "b", each = "src", rate = "100pps" }]`)
	for port := range uint16(2) {
		for host := range uint32(hosts) {
			r.offer(r.time, spec{length: 100, host: 1000 + host, port: port})
		}
		r.runUntil(r.time + time.Second)
	}
	if r.finish(); len(r.addresses.spareNodes[1]) > hosts {
		t.Errorf("%d nodes are kept for %d addresses at a time", len(r.addresses.spareNodes[1]), hosts)
	}
}

func TestATightBudgetLosesTrackOfNothing(t *testing.T) {
	policies := rapid.SampledFrom([]string{
		`rate = "1mbit", queue = "fifo"`,
		`rate = "1mbit", exceed = "mark", pace = "2mbit"`,
		`rate = "1mbit", each = "src", pace = "100pps"`,
		`pace = "1mbit", class = [{ name = "a", match = { dport = 1 }, rate = "50%", each = "src", queue = "fifo" }, { name = "b", rate = "10%", each = "src" }]`,
	})
	rapid.Check(t, func(t *rapid.T) {
		r := newRig(t, "%s", policies.Draw(t, "policy"))
		r.memoryBudget = rapid.Int64Range(1, 20_000).Draw(t, "budget")
		drawArrivals(t, 100*time.Microsecond, func(at time.Duration) {
			r.offer(at, spec{length: 1000, segments: rapid.IntRange(1, 3).Draw(t, "segments"), host: rapid.Uint32Range(1, 4).Draw(t, "host"), port: rapid.Uint16Range(1, 2).Draw(t, "port")})
			if r.held.bytes > r.memoryBudget {
				t.Fatalf("%d bytes are held", r.held.bytes)
			}
		})
		if r.finish(); !r.addresses.busy.Empty() {
			t.Fatalf("an address has kept its queue")
		}
	})
}

func TestAddressesStayWithinTheirLimitWhenAllHavePacketsWaiting(t *testing.T) {
	s := New(egress(t, `rate = "1bit", each = "src", start = "empty", queue = "fifo"`), Options{})
	for host := range uint32(maxAddresses + 10) {
		cycle(s, 0, spec{length: 48, host: 256 + host}.frame())
	}
	if total := s.Stats(0)[0]; total.Addresses != maxAddresses || total.Drops(QueueFull) != 10 {
		t.Errorf("%+v", total)
	}
}

func TestAnIdleClassTakesLittleMemoryAndItsStatisticsNone(t *testing.T) {
	const classes = 2000
	var tables []string
	for i := range classes {
		tables = append(tables, fmt.Sprintf(`{ name = "c%d", match = { src = "%v" }, rate = "9mbit", guarantee = "9kbit" }`, i, hostAddress(uint32(i))))
	}
	p := egress(t, `rate = "1gbit", class = [%s]`, strings.Join(tables, ","))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	s := New(p, Options{BoundMemory: true})
	runtime.ReadMemStats(&after)
	// With the policy's share, that keeps a class under 2 KB.
	if each := (after.TotalAlloc - before.TotalAlloc) / classes; each > 1350 {
		t.Errorf("a class takes %d bytes of the engine's", each)
	}

	var snapshot Snapshot
	var last Stats
	if allocations := testing.AllocsPerRun(3, func() {
		s.Snapshot(0, &snapshot)
		last = snapshot.At(snapshot.Len() - 1)
	}); allocations > 0 || last.ID != s.Plan().ID(len(p.Classes)-1) {
		t.Errorf("statistics of %d classes took %v allocations", snapshot.Len(), allocations)
	}
}

func TestSpareBuffersAreFreedOnlyOnceTheShaperIsIdle(t *testing.T) {
	s := New(egress(t, `rate = "1gbit"`), Options{BoundMemory: true})
	held, spares := s.NewPacket(100), make([]*Packet, 1000)
	for i := range spares {
		spares[i] = s.NewPacket(1500)
	}
	for _, p := range spares {
		s.Release(p)
	}
	full, now := s.pool.totalBytes, time.Duration(0)
	for _, step := range []struct {
		seconds                     int
		packetsPerSecond, wantBytes int64
	}{{20, 1000, full}, {4, 10, full}, {1, 1000, full}, {4, 10, full}, {1, 10, held.footprint()}} {
		for range step.seconds {
			now += time.Second
			s.CountSent(0, queue.Load{Packets: step.packetsPerSecond})
			s.Stats(now)
		}
		if s.pool.totalBytes != step.wantBytes {
			t.Errorf("at %v the pool has %d bytes, want %d", now, s.pool.totalBytes, step.wantBytes)
		}
	}
	if len(held.Data) != 100 {
		t.Error("a packet in use was freed")
	}
}
