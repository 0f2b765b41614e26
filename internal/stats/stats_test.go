package stats

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"sluice/internal/offline/sample"
	"sluice/policy"
	"sluice/shaper"
)

// tower returns a policy whose class 1 has so many leaves, from index 2.
func tower(t *testing.T, leaves int) *policy.Policy {
	t.Helper()
	text := "[egress]\nrate = '1gbit'\n[[egress.class]]\nname = 'tower'\nmatch = [{ proto = 'udp' }]\n"
	for i := range leaves {
		text += fmt.Sprintf("[[egress.class.class]]\nname = 's%d'\nmatch = [{ dport = %[1]d }]\n", 1+i)
	}
	config, err := policy.Parse("many.toml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	p, err := config.Resolve(policy.Egress, 1500)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// Metrics credit a leaf only with what its direction has counted in the same bucket.
func TestDelaysOfManyClassesAddUpWithoutAllocating(t *testing.T) {
	const leaves, bound = 768, 5 * time.Millisecond
	plan := shaper.New(tower(t, leaves), shaper.Options{}).Plan()
	delayOf := func(leaf int) time.Duration { return 4*time.Millisecond + time.Duration(leaf)*10*time.Microsecond }
	var d Delays
	interval := func() {
		d.Follow(plan)
		for leaf := range leaves {
			d.Add(plan.ID(2+leaf), delayOf(leaf), 3)
		}
		var classes, within uint64
		for id, h := range d.Drain() {
			classes++
			if leaf := plan.Index(id) - 2; leaf >= 0 {
				if within += h.CountUpTo(bound); h.Percentile(99) != delayOf(leaf) {
					t.Fatalf("leaf %d waited %v, not %v", leaf, h.Percentile(99), delayOf(leaf))
				}
			} else if h.Count() != 3*leaves || h.CountUpTo(bound) != within || within == 0 {
				t.Fatalf("class %d has %d of %d within the bound, and the leaves %d", id, h.CountUpTo(bound), h.Count(), within)
			}
		}
		if classes != leaves+2 {
			t.Fatalf("%d classes have delays", classes)
		}
	}
	if allocations := testing.AllocsPerRun(3, interval); allocations != 0 {
		t.Errorf("an interval like the last allocates %v times", allocations)
	}
	for range idleIntervals + 1 {
		d.Follow(plan)
		for id := range d.Drain() {
			t.Fatalf("class %d has delays in an idle interval", id)
		}
	}
	for id, class := range d.byID {
		if class != nil {
			t.Fatalf("idle class %d keeps its memory", id)
		}
	}
}

func TestARemovedClassLeavesItsDelaysToTheRoot(t *testing.T) {
	before, after := shaper.New(tower(t, 5), shaper.Options{}).Plan(), shaper.New(tower(t, 1), shaper.Options{}).Plan()
	var d Delays
	d.Follow(before)
	d.Add(before.ID(6), time.Second, 2)
	d.Follow(after)
	got := map[shaper.ClassID]uint64{}
	for id, h := range d.Drain() {
		got[id] = h.Count()
	}
	if len(got) != 1 || got[shaper.Root] != 2 {
		t.Errorf("the counts are %v", got)
	}
}

func TestAFloodOfSmallFlowsDoesNotHideALargeOne(t *testing.T) {
	var talkers Talkers
	large := ClassFlow{Src: netip.MustParseAddrPort("192.0.2.1:1"), Dst: netip.MustParseAddrPort("198.51.100.1:2"), Class: 1}
	talkers.Add(large, Owner{Known: true, UID: 7}, 1e6)
	small := ClassFlow{Dst: large.Dst, Class: 2}
	allocations := testing.AllocsPerRun(10_000, func() {
		small.Src = netip.AddrPortFrom(large.Dst.Addr(), small.Src.Port()+1)
		talkers.Add(small, Owner{}, 60)
	})
	flow, host := talkers.Flows(1)[0], talkers.Hosts(1)[0]
	if flow.Key != large || flow.Bytes != 1e6 || flow.Detail.UID != 7 || allocations != 0 {
		t.Errorf("the busiest flow is %+v, and a packet allocates %v times", flow, allocations)
	}
	if host.Key != (HostKey{Address: large.Dst.Addr()}) || host.Detail != SeveralClasses {
		t.Errorf("the busiest host is %+v", host)
	}
}

func TestPoorCoverage(t *testing.T) {
	for c, want := range map[Coverage]bool{{}: false, {5, 0}: true, {999, 1}: false, {1000, 99}: true, {1000, 100}: false} {
		if c.IsPoor() != want {
			t.Errorf("%+v is poor: %v", c, !want)
		}
	}
}

func TestAFullTableKeepsTheFlowsThatSuffered(t *testing.T) {
	flows := NewFlows(32)
	add := func(port int, p shaper.Packet) {
		p.Data, p.Framing = sample.UDP("192.0.2.1:1", fmt.Sprint("198.51.100.1:", port)).Packet(0, 100).Data, shaper.Ethernet
		flows.Add(&p, 0)
	}
	add(1, shaper.Packet{Cost: 1, Departure: time.Second})
	add(2, shaper.Packet{Cost: 1, Verdict: shaper.Dropped, Reason: shaper.QueueFull})
	for port := 3; port < 500; port++ {
		add(port, shaper.Packet{Cost: 1000 - port})
	}
	var ports []uint16
	for _, flow := range flows.Notable(3) {
		ports = append(ports, flow.Dst.Port())
	}
	if !flows.Forgot || !slices.Equal(ports, []uint16{2, 1, 3}) {
		t.Errorf("kept the flows to ports %v", ports)
	}
}
