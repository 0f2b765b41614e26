package tun

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"sluice/tun/internal/netdev"
)

func (r *relay) waitFor(t *testing.T, shaping bool, reason string, mtu int) {
	t.Helper()
	eventually(t, "the state is reported", func() bool {
		s := r.reported.Load()
		return s.Shaping == shaping && strings.Contains(s.Reason, reason) && s.MTU == mtu
	})
}

func TestWatchFollowsTheInterface(t *testing.T) {
	eachHook(t, func(t *testing.T, place netdev.HookFunc) {
		a, b := newWiredHosts(t)
		r := startRelay(t, a.mustAttach("eth0", both, place))
		resumes := func(mtu int) {
			t.Helper()
			r.waitFor(t, true, "", mtu)
			eventually(t, "steering resumes", func() bool { return steered(r, a, b) })
		}
		resumes(1500)

		a.sh("ip link set eth0 down")
		r.waitFor(t, false, "eth0 is down", 1500)
		a.sh("ip link set eth0 up")
		resumes(1500)

		a.sh("ip link set eth0 mtu 9000")
		b.sh("ip link set eth0 mtu 9000")
		resumes(9000)
		a.stream(b, a4, b4)

		a.sh("ip link set eth0 down; ip link set eth0 name old0 up")
		r.waitFor(t, false, "eth0 is gone", 9000)
		eventually(t, "the renamed link works", func() bool { return a.exchange(b) == nil })
		if out, in := r.seen(func() { a.mustExchange(b) }); out+in > 0 {
			t.Errorf("%d packets of the renamed link were steered", out+in)
		}

		a.sh("ip link del old0; ip tuntap add eth0 mode tun")
		r.waitFor(t, false, "another kind", 9000)
		a.sh("ip link del eth0")
		wireUp(a, b)
		resumes(1500)

		a.sh("ip link del eth0")
		wireUp(a, b)
		resumes(1500)
	})
}

func TestWatchRestoresWhatOthersRemove(t *testing.T) {
	eachHook(t, func(t *testing.T, place netdev.HookFunc) {
		a, b := newWiredHosts(t)
		unchanged := a.unchanged()
		r := startRelay(t, a.mustAttach("eth0", both, place))
		damage := []string{"ip link set sle-eth0 down", "ip link del sle-eth0", "ip link del sli-eth0; ip link del sle-eth0"}
		if strings.Contains(a.sh("tc qdisc show dev eth0"), "clsact") {
			damage = append(damage, "tc filter del dev eth0 egress", "tc qdisc del dev eth0 clsact", "tc qdisc del dev sli-eth0 clsact")
		}
		for _, command := range damage {
			a.sh("%s", command)
			eventually(t, "steering resumes after "+command, func() bool { return steered(r, a, b) })
		}
		r.stop()
		unchanged()
	})
}

func TestWatchRestoresADetachedTCXLink(t *testing.T) {
	t.Parallel()
	a, b := newWiredHosts(t)
	if !haveTCX(a) {
		t.Skip("this kernel has no TCX")
	}
	placed := make(chan tcxHook, 100)
	r := startRelay(t, a.mustAttach("eth0", both, recordHooks(placed)))
	r.waitFor(t, true, "", 1500)
	r.mu.Lock() // Watch uses the same descriptors
	for range len(placed) {
		if err := (<-placed).Detach(); err != nil {
			t.Error(err)
		}
	}
	r.mu.Unlock()
	eventually(t, "steering resumes", func() bool { return steered(r, a, b) })
}

func TestTrafficFlowsWhileOurDeviceCannotBeReplaced(t *testing.T) {
	eachHook(t, func(t *testing.T, place netdev.HookFunc) {
		a, b := newWiredHosts(t)
		link := a.mustAttach("eth0", both, place)
		a.sh("ip link del sle-eth0; ip link add sle-eth0 type bridge")
		r := startRelay(t, link)
		r.waitFor(t, false, "sle-eth0", 1500)
		a.mustExchange(b)
		if n, err := unix.Poll([]unix.PollFd{{Fd: int32(link.Port(Egress).ReadFD), Events: unix.POLLIN}}, 0); n != 0 {
			t.Errorf("the dead port is ready (%v), so its reader would spin", err)
		}
		a.sh("ip link del sle-eth0")
		r.waitFor(t, true, "", 1500)
		wantSteered(t, r, a, b)
	})
}

// BenchmarkLook measures what Watch does for each announcement about its link.
func BenchmarkLook(b *testing.B) {
	a, _ := newWiredHosts(b)
	link := a.mustAttach("eth0", both, netdev.HookBest)
	for b.Loop() {
		link.look()
	}
}
