package tun

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"sluice/internal/lab/labtest"
	"sluice/tun/internal/netdev"
	"sluice/tun/internal/tuntest"
)

func TestEveryKindOfLinkCarriesStreamsIntactAndOnce(t *testing.T) {
	// Each gives a an interface "link0" that the packets between a and b cross.
	kinds := map[string]func(t *testing.T, a, b host){
		"veth": func(_ *testing.T, a, b host) { a.wire("link0", b, "eth0"); a.address("link0", 1); b.address("eth0", 2) },
		"bridge port": func(_ *testing.T, a, b host) {
			a.wire("link0", b, "eth0")
			a.sh("ip link add br0 type bridge; ip link set link0 master br0")
			a.address("br0", 1)
			b.address("eth0", 2)
		},
		"bridge": func(_ *testing.T, a, b host) {
			a.wire("eth0", b, "eth0")
			a.sh("ip link add link0 type bridge; ip link set eth0 master link0")
			a.address("link0", 1)
			b.address("eth0", 2)
		},
		"macvlan": func(_ *testing.T, a, b host) {
			a.wire("eth0", b, "eth0")
			a.sh("ip link add link0 link eth0 type macvlan mode bridge; echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore")
			a.address("link0", 1)
			b.address("eth0", 2)
		},
		"vxlan": func(_ *testing.T, a, b host) { tunnel(a, b, "link0") },
		"IP only": func(t *testing.T, a, b host) {
			startRelay(t, a.mustPair(PairOptions{Name: "link0", Addrs: []AddrPair{{prefix("198.51.100.1/32"), prefix("198.51.100.2/32")}}, Netns: b.Path(), Offload: true}))
			a.address("link0", 1)
			b.address("link0", 2)
		},
	}
	eachHook(t, func(t *testing.T, place netdev.HookFunc) {
		for kind, build := range kinds {
			for _, offload := range []bool{false, true} {
				t.Run(fmt.Sprintf("%s, offload %t", kind, offload), func(t *testing.T) {
					a, b := newHosts(t)
					build(t, a, b)
					r := startRelay(t, a.mustAttach("link0", Options{Egress: true, Ingress: true, Offload: offload}, place))
					if got := r.Port(Egress).Framing(); got != (framing{ethernet: kind != "IP only", virtio: offload}).ofPackets() {
						t.Errorf("the port's framing is %v", got)
					}
					a.stream(b, a4, b4)
					a.stream(b, a6, b6)
					for d := Egress; d <= Ingress; d++ {
						if n := r.bytes[d].Load(); n < 2*streamBytes || n > 3*streamBytes {
							t.Errorf("%v carried %d bytes for a payload of %d", d, n, 2*streamBytes)
						}
						// A tunnel may segment what it receives.
						if n := r.largest[d].Load(); (n > 1600) != offload && (!offload || kind != "vxlan") {
							t.Errorf("the largest %v packet had %d bytes", d, n)
						}
					}
				})
			}
		}
	})
}

// tunnel joins a and b by a VXLAN over eth0.
func tunnel(a, b host, name string) {
	a.wire("eth0", b, "eth0")
	for i, h := range []host{a, b} {
		h.sh("ip addr add 198.51.100.%d/24 dev eth0; ip link add name %s type vxlan id 7 dstport 4789 remote 198.51.100.%d dev eth0", 1+i, name, 2-i)
		h.address(name, 1+i)
	}
}

func TestStackedLinksEachSeeAPacketOnce(t *testing.T) {
	eachHook(t, func(t *testing.T, place netdev.HookFunc) {
		a, b := newHosts(t)
		tunnel(a, b, "vx0")
		upper, lower := startRelay(t, a.mustAttach("vx0", both, place)), startRelay(t, a.mustAttach("eth0", both, place))
		lowerOut, lowerIn := lower.seen(func() { wantSteered(t, upper, a, b) })
		if !aboutOnce(lowerOut) || !aboutOnce(lowerIn) {
			t.Errorf("the lower link saw %d and %d of %d packets", lowerOut, lowerIn, exchanges)
		}
	})
}

func TestOnlyTheChosenDirectionIsSteered(t *testing.T) {
	eachHook(t, func(t *testing.T, place netdev.HookFunc) {
		for _, opts := range []Options{{Egress: true}, {Ingress: true}} {
			a, b := newWiredHosts(t)
			r := startRelay(t, a.mustAttach("eth0", opts, place))
			out, in := r.seen(func() { a.mustExchange(b) })
			if aboutOnce(out) != opts.Egress || aboutOnce(in) != opts.Ingress || (r.Port(Egress) != nil) != opts.Egress {
				t.Errorf("%+v: %d packets out and %d in", opts, out, in)
			}
		}
	})
}

func TestPacketsAreSteeredOnlyWhileThePortBeats(t *testing.T) {
	eachHook(t, func(t *testing.T, place netdev.HookFunc) {
		a, b := newWiredHosts(t)
		link := a.mustAttach("eth0", both, place)
		a.mustExchange(b) // nobody reads yet

		r := startRelay(t, link)
		wantSteered(t, r, a, b)
		r.frozen.Store(true)
		time.Sleep(900 * time.Millisecond)
		a.mustExchange(b)
		r.frozen.Store(false)
		eventually(t, "steering resumes", func() bool { return steered(r, a, b) })
	})
}

func TestPauseStopsSteeringButNotWriting(t *testing.T) {
	eachHook(t, func(t *testing.T, place netdev.HookFunc) {
		a, b := newWiredHosts(t)
		link := a.mustAttach("eth0", Options{Egress: true}, place)
		port := link.Port(Egress)
		wire, frame := b.tap("eth0", testProtocol), testFrame(b.mac("eth0"))
		port.Beat()
		a.tap("eth0", 0).send(frame)
		held := readTestFrames(t, port, 1)[0]
		link.Pause()
		port.Beat()
		a.mustExchange(b)

		labtest.Check(t, port.Write(held.frame, &held.Context))
		wire.expect(frame)
	})
}

func TestOthersFiltersStayAndSeeEachPacketOnce(t *testing.T) {
	eachHook(t, func(t *testing.T, place netdev.HookFunc) {
		for qdisc, sides := range map[string][]string{"clsact": {"egress", "ingress"}, "ingress": {"ingress"}} {
			a, b := newWiredHosts(t)
			a.wire("mirror", b, "mirror")
			a.sh("tc qdisc add dev eth0 root tbf rate 1gbit burst 1mb latency 50ms; tc qdisc add dev eth0 %s", qdisc)
			for _, side := range sides {
				a.sh("tc filter add dev eth0 %s prio 10 protocol ip u32 match ip protocol 17 0xff action mirred egress mirror dev mirror", side)
			}
			unchanged := a.unchanged()
			r := startRelay(t, a.mustAttach("eth0", Options{Egress: len(sides) == 2, Ingress: true}, place))
			if _, in := r.seen(func() { a.mustExchange(b) }); !aboutOnce(in) {
				t.Errorf("%s: %d of %d packets were steered", qdisc, in, exchanges)
			}
			for _, side := range sides {
				if stats := a.sh("tc -s filter show dev eth0 %s", side); !strings.Contains(stats, fmt.Sprintf(" %d pkt", exchanges)) {
					t.Errorf("%s %s: the filter did not count %d packets:\n%s", qdisc, side, exchanges, stats)
				}
			}
			r.stop()
			unchanged()
		}
	})
}

func TestAnIngressQdiscWithAFilterFirstInLine(t *testing.T) {
	t.Parallel()
	a, b := newWiredHosts(t)
	a.sh("tc qdisc add dev eth0 ingress; tc filter add dev eth0 ingress prio 1 protocol ip u32 match ip protocol 6 0xff flowid 1:1")
	unchanged := a.unchanged()

	_, err := a.attach("eth0", both, netdev.HookFilter)
	tuntest.WantRefusal(t, err, nil, "move its filters to a clsact")
	unchanged()

	r := startRelay(t, a.mustAttach("eth0", Options{Ingress: true}, netdev.HookFilter))
	if _, in := r.seen(func() { a.mustExchange(b) }); !aboutOnce(in) {
		t.Errorf("%d of %d packets were steered", in, exchanges)
	}
	r.stop()
	unchanged()

	if !haveTCX(a) {
		return
	}
	r = startRelay(t, a.mustAttach("eth0", both, netdev.HookBest))
	a.stream(b, a4, b4)
	if out, in := r.bytes[Egress].Load(), r.bytes[Ingress].Load(); min(out, in) < streamBytes {
		t.Errorf("TCX steered %d bytes out and %d in, of %d", out, in, streamBytes)
	}
	r.stop()
	unchanged()
}

func TestAQdiscThatOthersJoinedStays(t *testing.T) {
	t.Parallel()
	a, _ := newWiredHosts(t)
	r := startRelay(t, a.mustAttach("eth0", both, netdev.HookFilter))
	a.sh("tc filter add dev eth0 egress prio 10 u32 match u32 0 0 flowid 1:1")
	r.stop()
	if filters := a.sh("tc filter show dev eth0 egress"); !strings.Contains(filters, "u32") || strings.Contains(filters, "sluice") {
		t.Errorf("the filters left are:\n%s", filters)
	}
}

func TestKernelDropsCountTheRingsOverflow(t *testing.T) {
	t.Parallel()
	a, b := newWiredHosts(t)
	link := a.mustAttach("eth0", Options{Egress: true}, netdev.HookBest)
	port, sender, frame := link.Port(Egress), a.tap("eth0", 0), testFrame(b.mac("eth0"))
	const holds = ringPackets - 256 // the rest is spare
	overflow := func() {
		for range holds + 100 {
			port.Beat()
			_, _ = unix.Write(sender.fd, frame) // a drop is reported as ENOBUFS
		}
	}
	// A full ring still takes one packet in 10 ms.
	wantDrops := func(what string, before uint64) uint64 {
		began := time.Now()
		overflow()
		drops := port.KernelDrops() - before
		if taken := uint64(time.Since(began)/(10*time.Millisecond)) + 1; drops+taken < 100 || drops > 120 {
			t.Errorf("%d drops on %s, want 100 and the host's few own packets", drops, what)
		}
		return drops
	}
	first := wantDrops("the first device", 0)
	a.sh("ip link del sle-eth0")
	link.look()
	wantDrops("a new device", first)
}

func TestDescriptorsSuitARawLoop(t *testing.T) {
	t.Parallel()
	a, _ := newWiredHosts(t)
	port := a.mustAttach("eth0", both, netdev.HookBest).Port(Ingress)
	status, _ := unix.FcntlInt(uintptr(port.ReadFD), unix.F_GETFL, 0)
	flags, _ := unix.FcntlInt(uintptr(port.ReadFD), unix.F_GETFD, 0)
	if status&unix.O_NONBLOCK == 0 || flags&unix.FD_CLOEXEC == 0 {
		t.Errorf("status %#x and flags %#x, want non-blocking and close-on-exec", status, flags)
	}
	if shown := a.sh("ip -d link show sli-eth0"); !strings.Contains(shown, "qdisc noqueue") || !strings.Contains(shown, "numqueues 1 ") {
		t.Errorf("want one queue and no qdisc:\n%s", shown)
	}
}

func BenchmarkBeat(b *testing.B) {
	a, _ := newWiredHosts(b)
	port := a.mustAttach("eth0", both, netdev.HookBest).Port(Egress)
	b.ReportAllocs()
	for b.Loop() {
		port.Beat()
	}
}
