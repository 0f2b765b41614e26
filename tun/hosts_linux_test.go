package tun

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/vishvananda/netlink"

	"sluice/internal/lab"
	"sluice/internal/lab/labtest"
	"sluice/tun/internal/netdev"
)

// Tests run between two throw-away hosts, a and b. Sluice is on a.
const (
	patience    = 20 * time.Second
	streamBytes = 1 << 20
	exchanges   = 50
)

var (
	a4, a6 = netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("2001:db8::1")
	b4, b6 = netip.MustParseAddr("192.0.2.2"), netip.MustParseAddr("2001:db8::2")
	prefix = netip.MustParsePrefix
)

// host is a lab host whose failures end the test.
type host struct {
	*lab.Host
	t testing.TB
}

func newHosts(t testing.TB) (a, b host) {
	labtest.NeedPrograms(t, "ip", "tc", "bridge")
	l := labtest.Lab(t)
	return host{labtest.Must(l.NewHost("a"))(t), t}, host{labtest.Must(l.NewHost("b"))(t), t}
}

func newWiredHosts(t testing.TB) (a, b host) {
	a, b = newHosts(t)
	wireUp(a, b)
	return a, b
}

func wireUp(a, b host) {
	a.wire("eth0", b, "eth0")
	a.address("eth0", 1)
	b.address("eth0", 2)
}

func (h host) wire(name string, peer host, peerName string) {
	labtest.Check(h.t, lab.Connect(lab.End{Host: h.Host, Dev: name}, lab.End{Host: peer.Host, Dev: peerName}))
}

func (h host) address(dev string, n int) {
	labtest.Check(h.t, h.AddAddresses(dev, fmt.Sprintf("192.0.2.%d/24", n), fmt.Sprintf("2001:db8::%d/64", n)))
	labtest.Check(h.t, h.SetUp(dev, true))
}

// sh runs a script that must succeed, and returns what it printed.
func (h host) sh(format string, args ...any) string {
	h.t.Helper()
	return labtest.Must(h.Run("sh", "-ec", fmt.Sprintf(format, args...)))(h.t)
}

func (h host) must(f func() error) {
	h.t.Helper()
	labtest.Check(h.t, h.Do(f))
}

func (h host) mac(dev string) net.HardwareAddr {
	return labtest.Must(h.Netlink.LinkByName(dev))(h.t).Attrs().HardwareAddr
}

func (h host) attach(dev string, opts Options, place netdev.HookFunc) (link *Link, err error) {
	err = h.Do(func() error { link, err = attach(dev, opts, place); return err })
	if err == nil {
		h.t.Cleanup(func() { _ = link.Close() })
	}
	return link, err
}

func (h host) mustAttach(dev string, opts Options, place netdev.HookFunc) *Link {
	h.t.Helper()
	link, err := h.attach(dev, opts, place)
	if err != nil {
		h.t.Fatal(err)
	}
	return link
}

func (h host) mustPair(opts PairOptions) (link *Link) {
	h.t.Helper()
	h.must(func() (err error) { link, err = Pair(opts); return err })
	h.t.Cleanup(func() { _ = link.Close() })
	return link
}

func haveTCX(h host) bool {
	link, err := h.attach("eth0", Options{Ingress: true}, netdev.HookLast)
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		h.t.Fatal(err)
	}
	return err == nil && link.Close() == nil
}

type tcxHook interface{ Detach() error }

func recordHooks(placed chan<- tcxHook) netdev.HookFunc {
	return func(ns *netdev.Namespace, link netlink.Link, d Direction, program *ebpf.Program) (netdev.Hook, error) {
		h, err := netdev.HookBest(ns, link, d, program)
		if err == nil {
			placed <- h.(tcxHook)
		}
		return h, err
	}
}

// unchanged returns a check that the host is again as it is now.
func (h host) unchanged() func() {
	return labtest.Unchanged(h.t, h.Host)
}

// stream sends TCP to peer's address and then from it, checking every byte.
func (h host) stream(peer host, own, peers netip.Addr) {
	h.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	labtest.Must(lab.TCP{From: h.Host, To: peer.Host, Address: peers}.Send(ctx, streamBytes))(h.t)
	labtest.Must(lab.TCP{From: peer.Host, To: h.Host, Address: own}.Send(ctx, streamBytes))(h.t)
}

// exchange sends datagrams to peer and back, one at a time, and fails if one is lost.
func (h host) exchange(peer host) error {
	var near, far *net.UDPConn
	peer.must(func() (err error) { far, err = net.ListenUDP("udp4", nil); return err })
	defer func() { _ = far.Close() }()
	h.must(func() (err error) { near, err = net.ListenUDP("udp4", nil); return err })
	defer func() { _ = near.Close() }()

	to := &net.UDPAddr{IP: b4.AsSlice(), Port: far.LocalAddr().(*net.UDPAddr).Port}
	for range 2 * exchanges {
		datagram := make([]byte, 100)
		if _, err := near.WriteToUDP(datagram, to); err != nil {
			return err
		}
		_ = far.SetDeadline(time.Now().Add(2 * time.Second))
		var err error
		if _, to, err = far.ReadFromUDP(datagram); err != nil {
			return err
		}
		near, far = far, near
	}
	return nil
}

func (h host) mustExchange(peer host) {
	h.t.Helper()
	if err := h.exchange(peer); err != nil {
		h.t.Fatal(err)
	}
}

// aboutOnce allows for the hosts' own ARP and IPv6 chatter, but not for seeing packets twice.
func aboutOnce(packets int64) bool {
	return packets >= exchanges && packets < 2*exchanges
}

func steered(r *relay, a, b host) bool {
	var err error
	out, in := r.seen(func() { err = a.exchange(b) })
	return err == nil && aboutOnce(out) && aboutOnce(in)
}

func wantSteered(t *testing.T, r *relay, a, b host) {
	t.Helper()
	if out, in := r.seen(func() { a.mustExchange(b) }); !aboutOnce(out) || !aboutOnce(in) {
		t.Errorf("%d packets were steered out and %d in, want %d each", out, in, exchanges)
	}
}

func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	if !lab.Eventually(patience, happened) {
		t.Fatalf("gave up waiting until %s", what)
	}
}
