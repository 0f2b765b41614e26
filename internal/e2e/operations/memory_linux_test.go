package operations

import (
	"testing"
	"time"

	"sluice/internal/lab"
	"sluice/internal/lab/labtest"
)

// The daemon's own memory in bytes, as the manual states it. The binary's pages are shared, and the kernel can take them back.
const (
	usualBound = 50e6
	worstBound = 76e6 // with two of the large parts full at once
)

const (
	mostAddresses = 131_072
	gigabitLimit  = "limit = 12500000\n" // the default at 1 Gbit/s
	eachHost      = "[[egress.class]]\nname = 'hosts'\neach = 'src'\nrate = '8bit'\n"
)

func (r *rig) wantPeakUnder(bound float64, after string) {
	r.t.Helper()
	usage := labtest.Must(r.Usage())(r.t)
	peak := float64(usage.PeakResident - usage.FileResident)
	r.t.Logf("after %s, the peak is %.1f MB", after, peak/1e6)
	if peak >= bound {
		r.t.Errorf("that is not under %.0f MB", bound/1e6)
	}
}

// flood goes on until the daemon has read so many frames, however many the kernel drops first.
func (r *rig) flood(kind lab.FloodKind, count int64) {
	r.t.Helper()
	labtest.Favour(r.t, r.Daemon) // or on a busy machine the kernel drops most of them
	goal := r.status().Egress.Packets.In + count
	read := lab.Eventually(4*patience, func() bool {
		labtest.Check(r.t, lab.Flood{From: r.Router, Dev: r.Dev, Kind: kind, Count: int(count / 4)}.Send(r.t.Context()))
		return r.status().Egress.Packets.In >= goal
	})
	equal(r.t, "the daemon read the flood of "+string(kind), read, true)
}

func TestMemoryIsBoundedAtAGigabit(t *testing.T) {
	r := start(t, "", "--rate", "1gbit", "--direction", "both")
	up := labtest.Must(r.TCP().Start())(t)
	down := labtest.Must(lab.TCP{From: r.Server, To: r.Client, Address: lab.Client4}.Start())(t)
	r.await("a second's worth each way", func() bool { return min(up.Progress().Bytes, down.Progress().Bytes) > 1e9/8 })
	labtest.Must(up.Stop())(t)
	labtest.Must(down.Stop())(t)
	r.wantPeakUnder(usualBound, "TCP both ways")

	// TCP keeps the queue short. Super-packets that heed no loss fill it.
	sink := labtest.Must(r.Server.Sink(lab.Server4))(t)
	overload := lab.UDP{From: r.Client, To: sink, Length: 1500, Segments: 40, Gap: lab.GapAt(4e9, 1500), Duration: 500 * time.Millisecond}
	r.await("a full queue", func() bool {
		labtest.Must(overload.Send(t.Context()))(t)
		return r.status().Egress.Drops.Full > 0
	})
	r.wantPeakUnder(usualBound, "a full queue")
}

func TestMemoryIsBoundedUnderFloods(t *testing.T) {
	// No flood of small packets reaches 1 Gbit/s. So this queue has the limit of that rate, and hardly drains.
	r := start(t, "[egress]\nrate = '1mbit'\n"+gigabitLimit)
	for _, kind := range lab.FloodKinds {
		before := r.status().Egress.Packets.Dropped
		r.flood(kind, 60_000) // the memory for queues holds about 23,000
		equal(t, "the queue overflowed", r.status().Egress.Packets.Dropped > before, true)
		r.wantPeakUnder(usualBound, string(kind))
	}
}

func TestMemoryIsBoundedWithABucketForEachHost(t *testing.T) {
	for name, c := range map[string]struct {
		policy string
		bound  float64
	}{
		"by default":           {eachHost, usualBound},
		"and each has to wait": {eachHost + "start = 'empty'\n" + gigabitLimit, worstBound},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, c.policy)
			r.flood(lab.NewHosts, mostAddresses*3/2)
			equal(t, "addresses", *r.status().Egress.Classes[0].Addresses, mostAddresses)
			r.wantPeakUnder(c.bound, string(lab.NewHosts))
		})
	}
}

func TestMemoryIsBoundedWithBothDirectionsFlooded(t *testing.T) {
	r := start(t, "[egress]\nrate = '1mbit'\n"+gigabitLimit+"[ingress]\nrate = '1mbit'\n"+gigabitLimit)
	r.flood(lab.NewHosts, 60_000)
	r.await("a full ingress queue", func() bool {
		labtest.Check(t, lab.Flood{From: r.Server, Dev: lab.Eth, Kind: lab.NewHosts, Count: 15_000}.Send(t.Context()))
		return r.status().Ingress.Drops.Full > 0
	})
	r.wantPeakUnder(worstBound, "both floods")
}
