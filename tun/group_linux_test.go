package tun

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"sluice/internal/lab"
	"sluice/internal/lab/labtest"
	"sluice/tun/internal/bpf"
	"sluice/tun/internal/netdev"
	"sluice/tun/internal/tuntest"
)

// groupRelay is a relay for a group: one reader for each device, which counts frames by their ports.
type groupRelay struct {
	*Group
	t       *testing.T
	ctx     context.Context
	running sync.WaitGroup
	stop    func()
	read    map[int]bool // descriptors
	counts  sync.Map     // *atomic.Int64 by portKey
	frozen  atomic.Bool  // it beats, but does not read
}

type portKey struct {
	fd int
	id uint16
}

func (h host) startGroup(t *testing.T, opts Options, place netdev.HookFunc) *groupRelay {
	r := &groupRelay{t: t, read: map[int]bool{}}
	h.must(func() (err error) { r.Group, err = openGroup(opts, place); return err })
	ctx, cancel := context.WithCancel(context.Background())
	r.ctx, r.stop = ctx, func() {
		cancel()
		r.running.Wait()
		labtest.Check(t, r.Close())
	}
	t.Cleanup(r.stop)
	return r
}

func (r *groupRelay) add(dev string) *Link {
	r.t.Helper()
	link := labtest.Must(r.Attach(dev, true, true))(r.t)
	for _, port := range link.ports {
		r.counts.Store(portKey{port.ReadFD, port.ID}, new(atomic.Int64))
		if port.Beat(); !r.read[port.ReadFD] {
			r.read[port.ReadFD] = true
			r.running.Go(func() { r.carry(port) })
		}
	}
	r.running.Go(func() { link.Watch(r.ctx, func(State) {}) })
	return link
}

func (r *groupRelay) carry(port *Port) {
	buffer := make([]byte, MaxFrame)
	for r.ctx.Err() == nil {
		if port.Beat(); r.frozen.Load() {
			time.Sleep(time.Millisecond)
			continue
		}
		var c Context
		frame := port.Read(buffer, &c)
		if frame == nil {
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(port.ReadFD), Events: unix.POLLIN}}, 10)
			continue
		}
		if count, known := r.counts.Load(portKey{port.ReadFD, c.Port}); known {
			count.(*atomic.Int64).Add(1)
		}
		_ = port.Write(frame, &c)
	}
}

// take returns how many frames a link has had in each direction since the last call.
func (r *groupRelay) take(link *Link) (counts [2]int64) {
	for d, port := range link.ports {
		count, _ := r.counts.Load(portKey{port.ReadFD, port.ID})
		counts[d] = count.(*atomic.Int64).Swap(0)
	}
	return counts
}

// steersOnly reports whether an exchange crosses each of those links once, and none of the others.
func (r *groupRelay) steersOnly(a, b host, crossed []*Link, others ...*Link) bool {
	for _, link := range slices.Concat(crossed, others) {
		r.take(link)
	}
	return a.exchange(b) == nil &&
		!slices.ContainsFunc(crossed, func(l *Link) bool { n := r.take(l); return !aboutOnce(n[Egress]) || !aboutOnce(n[Ingress]) }) &&
		!slices.ContainsFunc(others, func(l *Link) bool { n := r.take(l); return n[Egress]+n[Ingress] >= exchanges/2 })
}

func TestLinksOfAGroupEachHaveTheirOwnPacketsOnce(t *testing.T) {
	eachHook(t, func(t *testing.T, place netdev.HookFunc) {
		a, b := newHosts(t)
		tunnel(a, b, "vx0")
		a.wire("eth1", b, "eth1")
		unchanged := a.unchanged()
		r := a.startGroup(t, both, place)
		idle, upper, lower := r.add("eth1"), r.add("vx0"), r.add("eth0")
		if !r.steersOnly(a, b, []*Link{upper, lower}, idle) {
			t.Error("a tunnel and the link beneath it did not each have a packet once")
		}
		a.stream(b, a6, b6)
		if devices := strings.Count(a.sh("ip -br link"), "+"); devices != 2 {
			t.Errorf("there are %d devices", devices)
		}

		a.sh("ip link del sle+%s", r.id)
		eventually(t, "the device is back for all", func() bool { return r.steersOnly(a, b, []*Link{upper, lower}, idle) })
		labtest.Check(t, idle.Close())
		labtest.Check(t, upper.Close())
		if !r.steersOnly(a, b, []*Link{lower}, upper) {
			t.Error("closing two links has disturbed the third")
		}
		r.stop()
		unchanged()
	})
}

// bounce sends one datagram to the peer and back.
func (h host) bounce(peer host, to netip.Addr, payload []byte) {
	h.t.Helper()
	var near, far *net.UDPConn
	peer.must(func() (err error) { far, err = net.ListenUDP("udp4", nil); return err })
	h.must(func() (err error) { near, err = net.ListenUDP("udp4", nil); return err })
	defer func() { _, _ = near.Close(), far.Close() }()
	address, got := &net.UDPAddr{IP: to.AsSlice(), Port: far.LocalAddr().(*net.UDPAddr).Port}, make([]byte, len(payload)+1)
	for range 2 {
		labtest.Must(near.WriteToUDP(payload, address))(h.t)
		_ = far.SetDeadline(time.Now().Add(patience))
		n, from, err := far.ReadFromUDP(got)
		if err != nil || !bytes.Equal(got[:n], payload) {
			h.t.Fatalf("%d of %d bytes came by way of %v: %v", n, len(payload), to, err)
		}
		near, far, address = far, near, from
	}
}

func TestAGroupCarriesEachKindOfLinkAndFramesOfAnyLength(t *testing.T) {
	t.Parallel()
	for _, offload := range []bool{true, false} {
		a, b := newWiredHosts(t)
		a.wire("eth1", b, "eth1")
		for i, h := range []host{a, b} {
			h.sh("ip link set eth1 mtu 60000; ip addr add 198.51.100.%d/24 dev eth1", 1+i)
		}
		startRelay(t, a.mustPair(PairOptions{Name: "ip0", Addrs: []AddrPair{{prefix("203.0.113.1/32"), prefix("203.0.113.2/32")}}, Netns: b.Path(), Offload: true}))
		startRelay(t, a.mustPair(PairOptions{Name: "ip1", Addrs: []AddrPair{{prefix("203.0.113.3/32"), prefix("203.0.113.4/32")}}, Netns: b.Path(), Offload: true}))
		a.sh("ip link set ip1 mtu 60000")
		b.sh("ip link set ip1 mtu 60000")
		r := a.startGroup(t, Options{Offload: offload}, netdev.HookBest)
		for _, c := range []struct {
			dev, peer string
			bytes     int
		}{{"eth0", "192.0.2.2", 1400}, {"eth1", "198.51.100.2", 50000}, {"ip0", "203.0.113.2", 1400}, {"ip1", "203.0.113.4", 50000}} {
			link := r.add(c.dev)
			for _, length := range []int{c.bytes, 100} {
				a.bounce(b, netip.MustParseAddr(c.peer), bytes.Repeat([]byte("0123456789"), length/10))
			}
			if n := r.take(link); n[Egress] < 2 || n[Ingress] < 2 {
				t.Errorf("%s, offload %t: its ports had %v frames", c.dev, offload, n)
			}
		}
		a.stream(b, a4, b4)
	}
}

func TestAFloodFillsOnlyItsOwnShareOfTheRing(t *testing.T) {
	t.Parallel()
	a, b := newWiredHosts(t)
	a.wire("eth1", b, "eth1")
	a.sh("ip addr add 198.51.100.1/24 dev eth1")
	b.sh("ip addr add 198.51.100.2/24 dev eth1")
	flood, trickle := 2*groupSize.RingPackets, 100
	r := a.startGroup(t, both, netdev.HookBest)
	flooded, quiet := r.add("eth1"), r.add("eth0")
	sink, receiver := labtest.Must(b.Sink(netip.MustParseAddr("198.51.100.2")))(t), labtest.Must(b.Receive(b4, 0))(t)
	a.bounce(b, sink.Addr(), nil) // so that ARP is done
	a.bounce(b, b4, nil)

	r.frozen.Store(true)
	labtest.Must(lab.UDP{From: a.Host, To: sink, Length: 100, Count: flood, Persist: true}.Send(t.Context()))(t)
	labtest.Must(lab.UDP{From: a.Host, To: receiver.Address, Length: 100, Count: trickle}.Send(t.Context()))(t)
	r.frozen.Store(false)
	eventually(t, "all of the trickle arrives", func() bool { return receiver.Count() == trickle })
	a.bounce(b, sink.Addr(), nil)
	var shared bpf.SteerLink
	labtest.Check(t, quiet.Port(Egress).programs.SluiceLinks.Lookup(uint32(quiet.Port(Egress).ID), &shared))
	if shared.ShedUntil != 0 {
		t.Error("the trickle is shed for the flood")
	}
	if dropped, others := flooded.Port(Egress).KernelDrops(), quiet.Port(Egress).KernelDrops(); int(dropped) < groupSize.RingPackets || others != 0 {
		t.Errorf("the flood is said to have lost %d, and the trickle %d", dropped, others)
	}
}

func TestABusyLinkPassesUnshapedWhileTheSharedDeviceIsMissing(t *testing.T) {
	t.Parallel()
	a, b := newWiredHosts(t)
	r := a.startGroup(t, both, netdev.HookBest)
	sink := labtest.Must(b.Sink(b4))(t)
	a.bounce(b, b4, nil) // so that ARP is done

	port := labtest.Must(r.Attach("eth0", true, false))(t).Port(Egress) // with no Watch to repair it
	port.programs.UseDevice(0)
	port.Beat()
	r.running.Go(func() { r.carry(port) })
	labtest.Must(lab.UDP{From: a.Host, To: sink, Length: 100, Count: groupSize.RingPackets / 4, Persist: true}.Send(t.Context()))(t)
	if dropped := port.KernelDrops(); dropped != 0 {
		t.Errorf("%d packets were dropped", dropped)
	}
	a.bounce(b, b4, nil)
}

func TestAGroupFollowsRenamesAndMoves(t *testing.T) {
	eachHook(t, func(t *testing.T, place netdev.HookFunc) {
		a, b := newWiredHosts(t)
		a.mustPair(PairOptions{Name: "test0", Addrs: []AddrPair{{prefix("203.0.113.1/32"), prefix("203.0.113.2/32")}}, Netns: b.Path()})
		a.mustAttach("test0", both, place)
		r := a.startGroup(t, both, place)
		var names atomic.Value
		r.running.Go(func() {
			r.Watch(r.ctx, func(all map[int]string) { names.Store(strings.Join(slices.Sorted(maps.Values(all)), " ")) })
		})
		listed := func(want string) {
			t.Helper()
			eventually(t, "the interfaces are "+want, func() bool { return names.Load() == want })
		}
		listed("eth0")
		old := r.add("eth0")

		a.sh("ip link set eth0 down; ip link set eth0 name new0 up")
		renamed := r.add("new0")
		labtest.Check(t, old.Close())
		listed("new0")
		eventually(t, "it is steered under its new name", func() bool { return r.steersOnly(a, b, []*Link{renamed}) })

		c, _ := newHosts(t)
		link := labtest.Must(a.Netlink.LinkByName("new0"))(t)
		namespace := labtest.Must(os.Open(c.Path()))(t)
		labtest.Check(t, a.Netlink.LinkSetNsFd(link, int(namespace.Fd())))
		labtest.Check(t, namespace.Close())
		listed("")
		eventually(t, "it is let go", func() bool { return strings.Contains(renamed.State().Reason, "is gone") })
		c.address("new0", 1)
		eventually(t, "it works in the other namespace", func() bool { return r.steersOnly(c, b, nil, renamed) })
	})
}

func TestAnInterfaceHasOneShaperWhetherInAGroupOrNot(t *testing.T) {
	t.Parallel()
	a, b := newWiredHosts(t)
	a.wire("eth1", b, "eth1")
	first, second := a.startGroup(t, both, netdev.HookBest), a.startGroup(t, both, netdev.HookBest)
	held := first.add("eth0")
	a.mustAttach("eth1", Options{Ingress: true}, netdev.HookBest)

	_, err := a.attach("eth0", both, netdev.HookBest)
	tuntest.WantRefusal(t, err, fs.ErrExist, "already running on eth0")
	for _, dev := range []string{"eth0", "eth1"} {
		_, err = second.Attach(dev, true, false)
		tuntest.WantRefusal(t, err, fs.ErrExist, "already running on "+dev)
	}
	_, err = first.Attach("eth0", true, true)
	tuntest.WantRefusal(t, err, fs.ErrExist, "being shaped already")
	if !first.steersOnly(a, b, []*Link{held}) {
		t.Error("the refusals have disturbed the first")
	}
	labtest.Check(t, held.Close())
	eventually(t, "the lock is free", func() bool { _, err := second.Attach("eth0", true, true); return err == nil })
}

// It counts the whole process's descriptors, and so runs alone.
func TestLinksLeaveNothingInTheirGroup(t *testing.T) {
	a, b := newHosts(t)
	r := a.startGroup(t, both, netdev.HookBest)
	held := func() string {
		text := fmt.Sprintln(len(labtest.Must(os.ReadDir("/proc/self/fd"))(t)), "descriptors,", len(r.links), "links")
		for _, d := range []Direction{Egress, Ingress} {
			redirect := labtest.Must(r.redirectFor(d, true, ""))(t)
			p := redirect.programs
			text += fmt.Sprintln(d, len(redirect.steerings))
			for _, m := range []*ebpf.Map{p.SluiceNumbers, p.SluicePorts, p.SluiceOwnMacs, p.SluiceTables, p.SluiceExempt} {
				var key, value []byte
				entries := 0
				for all := m.Iterate(); all.Next(&key, &value); {
					entries++
				}
				text += fmt.Sprint(" ", entries)
			}
		}
		return text
	}
	before := held()
	p := tuntest.Resolve(t, "[egress]\nrate = '1gbit'\n[[egress.class]]\nname = 'a'\nmatch = [{dport = 7}]\nexempt = true")
	for i := range 2 {
		wireUp(a, b)
		link := r.add("eth0")
		a.mustExchange(b)
		labtest.Must(link.Port(Egress).Tables().LoadFastPath(p.FastPathLayout(), nil))(t)
		labtest.Must(link.Port(Ingress).Tables().LoadExemptions(p.ExemptRules(), nil))(t)
		if i == 0 {
			labtest.Check(t, link.Close())
		}
		a.sh("ip link del eth0")
		labtest.Check(t, link.Close())
	}
	if after := held(); after != before {
		t.Errorf("the group held\n%s\nand now holds\n%s", before, after)
	}
}

func TestTroubleWithASharedDeviceDoesNotWaitForALinksTurn(t *testing.T) {
	t.Parallel()
	a, _ := newWiredHosts(t)
	r := a.startGroup(t, both, netdev.HookBest)
	link := labtest.Must(r.Attach("eth0", true, false))(t)
	r.running.Go(func() { r.Watch(r.ctx, func(map[int]string) {}) })
	link.concerns.Store(new([]int)) // so that no announcement wakes it
	time.Sleep(restAfterLook)
	select {
	case <-link.changed:
	default:
	}
	r.mu.Lock()
	guard := &r.links["eth0"].steerings[0].guard
	labtest.Check(t, guard.Detach())
	r.mu.Unlock()
	eventually(t, "the link is woken", func() bool { return len(link.changed) > 0 })
	if state, _ := link.look(); !state.Shaping || !guard.Intact() {
		t.Errorf("the state is %+v", state)
	}
}

func TestALinkThatIsGivenAnothersIndexLeavesThatOneAlone(t *testing.T) {
	t.Parallel()
	a, b := newWiredHosts(t)
	a.wire("eth1", b, "eth1")
	r := a.startGroup(t, both, netdev.HookBest)
	staying := r.add("eth0")
	labtest.Must(r.Attach("eth1", true, true))(t)

	// This is how the kernel can describe an interface that is moving to another namespace.
	moving := labtest.Must(a.Netlink.LinkByName("eth1"))(t)
	moving.Attrs().Index = labtest.Must(a.Netlink.LinkByName("eth0"))(t).Attrs().Index
	r.mu.Lock()
	err := r.links["eth1"].repairSteerings(moving)
	r.mu.Unlock()
	if err == nil || !r.steersOnly(a, b, []*Link{staying}) {
		t.Errorf("the repair gave %v, and the other link may have lost its packets", err)
	}
}
