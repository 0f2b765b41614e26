package tun

import (
	"fmt"
	"io/fs"
	"net/netip"
	"testing"

	"sluice/internal/lab"
	"sluice/internal/lab/labtest"
	"sluice/tun/internal/tuntest"
)

func TestPairCarriesStreams(t *testing.T) {
	t.Parallel()
	for _, ends := range [][2]string{
		{"192.0.2.1/32", "192.0.2.2/32"}, {"192.0.2.1/24", "192.0.2.2/24"}, {"192.0.2.1/24", "198.51.100.2/24"},
		{"2001:db8::1/128", "2001:db8::2/128"}, {"2001:db8::1/64", "2001:db8::2/64"},
	} {
		for _, offload := range []bool{true, false} {
			t.Run(fmt.Sprint(ends, offload), func(t *testing.T) {
				a, b := newHosts(t)
				hereUnchanged, thereUnchanged := a.unchanged(), b.unchanged()
				opts := PairOptions{Name: "pair0", Addrs: []AddrPair{{prefix(ends[0]), prefix(ends[1])}}, Netns: b.Path(), Offload: offload}
				r := startRelay(t, a.mustPair(opts))
				a.stream(b, opts.Addrs[0].Addr.Addr(), opts.Addrs[0].Peer.Addr())
				if largest := r.largest[Egress].Load(); (largest > 1600) != offload {
					t.Errorf("the largest packet had %d bytes", largest)
				}
				r.stop()
				hereUnchanged()
				thereUnchanged()
			})
		}
	}
}

func pairTo(peer host) PairOptions {
	return PairOptions{Name: "pair0", Addrs: []AddrPair{{prefix("192.0.2.1/32"), netip.PrefixFrom(b4, 32)}}, Netns: peer.Path()}
}

func TestPairEgressIsFromHereToThePeer(t *testing.T) {
	t.Parallel()
	a, b := newHosts(t)
	r := startRelay(t, a.mustPair(pairTo(b)))
	sink := labtest.Must(b.Receive(b4, 0))(t)
	labtest.Must(lab.UDP{From: a.Host, To: sink.Address, Length: 1028, Count: 3}.Send(t.Context()))(t)
	eventually(t, "they arrive", func() bool { return sink.Count() == 3 })
	if out, in := r.bytes[Egress].Load(), r.bytes[Ingress].Load(); out < 3*1028 || in > 1000 {
		t.Errorf("%d bytes of egress and %d of ingress for three datagrams to the peer", out, in)
	}
}

func TestWatchMendsAPair(t *testing.T) {
	t.Parallel()
	a, b := newHosts(t)
	r := startRelay(t, a.mustPair(pairTo(b)))
	b.sh("ip link set pair0 down")
	r.waitFor(t, false, "pair0 is down", 1500)
	b.sh("ip link del pair0")
	r.waitFor(t, true, "", 1500)
	wantSteered(t, r, a, b)
	a.sh("ip link set pair0 mtu 4000")
	r.waitFor(t, true, "", 4000)
}

func TestPairRefusals(t *testing.T) {
	t.Parallel()
	a, b := newHosts(t)
	a.sh("ip tuntap add here0 mode tun multi_queue")
	b.sh("ip link add there0 type bridge")
	hereUnchanged, thereUnchanged := a.unchanged(), b.unchanged()
	for _, test := range []struct {
		change func(*PairOptions)
		kind   error
		says   string
	}{
		{func(o *PairOptions) { o.Name = "sixteen-letters!" }, fs.ErrInvalid, "at most 15"},
		{func(o *PairOptions) { o.Name = "tun%d" }, fs.ErrInvalid, "cannot name"},
		{func(o *PairOptions) { o.Name = "here0" }, fs.ErrExist, "choose another name"},
		{func(o *PairOptions) { o.Name = "there0" }, fs.ErrExist, "choose another name"},
		{func(o *PairOptions) { o.Addrs[0].Peer = o.Addrs[0].Addr }, fs.ErrInvalid, "two different addresses"},
		{func(o *PairOptions) { o.Addrs[0].Peer = netip.Prefix{} }, fs.ErrInvalid, "two different addresses"},
		{func(o *PairOptions) { o.Addrs[0].Peer = prefix("2001:db8::2/64") }, fs.ErrInvalid, "both IPv4 or both IPv6"},
		{func(o *PairOptions) { o.Addrs = nil }, fs.ErrInvalid, "two different addresses"},
		{func(o *PairOptions) { o.Addrs = append(o.Addrs, o.Addrs[0]) }, fs.ErrInvalid, "one IPv4 and one IPv6 address at most"},
		{func(o *PairOptions) { o.Netns = "sluice-no-such" }, fs.ErrInvalid, "ip netns add"},
		{func(o *PairOptions) { o.Netns = "/dev/null" }, fs.ErrInvalid, "not a network namespace"},
		{func(o *PairOptions) { o.Netns = a.Path() }, fs.ErrInvalid, "name another"},
	} {
		opts := pairTo(b)
		test.change(&opts)
		tuntest.WantRefusal(t, a.Do(func() error { _, err := Pair(opts); return err }), test.kind, test.says)
	}
	hereUnchanged()
	thereUnchanged()
}
