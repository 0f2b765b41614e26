package shaper

import (
	"net/netip"
	"testing"

	"sluice/internal/packet"
	"sluice/policy"
)

func TestEachInsideHostHasItsOwnMeterAndNothingIsAllocated(t *testing.T) {
	config, err := policy.Parse("", []byte(`nat = true
		[[egress.class]]
		name = "opening"
		match = { tcp_flags = "syn !ack", src_mac = "00:00:5e:00:53:01", src = "192.0.2.0/24", cgroup = "a", mark = "1/1" }
		each = "src"
		rate = "1pps"
		burst = 1
		exceed = "drop"`))
	if err != nil {
		t.Fatal(err)
	}
	resolved, err := config.Resolve(policy.Egress, 1500)
	if err != nil {
		t.Fatal(err)
	}
	syn := []byte{
		0, 0, 0x5e, 0, 0x53, 2, 0, 0, 0x5e, 0, 0x53, 1, 8, 0,
		0x45, 0, 0, 40, 0, 0, 0, 0, 64, packet.ProtoTCP, 0, 0, 198, 51, 100, 1, 198, 51, 100, 2,
		0, 1, 0, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0x50, 2, 0, 0, 0, 0, 0, 0,
	}
	s := New(resolved, Options{})
	from := func(host byte) Verdict {
		p := s.NewPacket(len(syn))
		copy(p.Data, syn)
		p.Framing = Ethernet
		p.Context = Context{Flags: packet.Tracked, Mark: 3, Cgroup: "/a/b/", Inside: netip.AddrPortFrom(netip.AddrFrom4([4]byte{192, 0, 2, host}), 1)}
		s.Offer(0, p)
		p, _ = s.Next(0)
		defer s.Release(p)
		return p.Verdict
	}
	if got := [...]Verdict{from(1), from(1), from(2), from(2)}; got != [...]Verdict{Sent, Dropped, Sent, Dropped} {
		t.Errorf("the verdicts are %v", got)
	}
	if allocations := testing.AllocsPerRun(10, func() { from(1) }); allocations != 0 {
		t.Errorf("%v allocations for a packet", allocations)
	}
}
