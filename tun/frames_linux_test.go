package tun

import (
	"bytes"
	"encoding/binary"
	"net"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"sluice/internal/lab/labtest"
	"sluice/policy"
	"sluice/tun/internal/netdev"
	"sluice/tun/internal/tuntest"
)

const testProtocol = 0x88b5 // set aside for experiments

func testFrame(to net.HardwareAddr, tags ...byte) []byte {
	return slices.Concat([]byte(to), tuntest.SourceMAC, tags, []byte{testProtocol >> 8, testProtocol & 0xff}, bytes.Repeat([]byte("sluice"), 20))
}

// tap is a packet socket. With ETH_P_ALL it sees frames before our hook, and
// with one protocol it sees them as the host's stack does.
type tap struct {
	t  testing.TB
	fd int
}

func (h host) tap(dev string, protocol uint16) tap {
	h.t.Helper()
	s := tap{t: h.t}
	h.must(func() error {
		link, err := net.InterfaceByName(dev)
		if err != nil {
			return err
		}
		if s.fd, err = unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0); err != nil {
			return err
		}
		h.t.Cleanup(func() { _ = unix.Close(s.fd) })
		if err := unix.SetsockoptInt(s.fd, unix.SOL_PACKET, unix.PACKET_AUXDATA, 1); err != nil {
			return err
		}
		networkOrder := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, protocol))
		return unix.Bind(s.fd, &unix.SockaddrLinklayer{Ifindex: link.Index, Protocol: networkOrder})
	})
	return s
}

func (s tap) send(frame []byte) {
	s.t.Helper()
	if _, err := unix.Write(s.fd, frame); err != nil {
		s.t.Fatal(err)
	}
}

// next returns the next test frame, with its VLAN tag put back, or nil.
func (s tap) next(patience time.Duration) (frame []byte, packetType uint8) {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		frame, control := make([]byte, 2000), make([]byte, 100)
		n, _, _, from, err := unix.Recvmsg(s.fd, frame, control, unix.MSG_DONTWAIT)
		if err != nil {
			time.Sleep(time.Millisecond)
			continue
		}
		if frame = frame[:n]; !bytes.Equal(frame[6:12], tuntest.SourceMAC) {
			continue
		}
		if aux := (*unix.TpacketAuxdata)(unsafe.Pointer(&control[unix.CmsgLen(0)])); aux.Status&unix.TP_STATUS_VLAN_VALID != 0 {
			frame = slices.Insert(frame, 12, byte(aux.Vlan_tpid>>8), byte(aux.Vlan_tpid), byte(aux.Vlan_tci>>8), byte(aux.Vlan_tci))
		}
		return frame, from.(*unix.SockaddrLinklayer).Pkttype
	}
	return nil, 0
}

func (s tap) expect(want []byte) (packetType uint8) {
	s.t.Helper()
	got, packetType := s.next(patience)
	if !bytes.Equal(got, want) {
		s.t.Fatalf("got the frame\n%x, want\n%x", got, want)
	}
	return packetType
}

func TestFramesKeepEveryByteAndTag(t *testing.T) {
	eachHook(t, func(t *testing.T, place netdev.HookFunc) {
		// A frame from b crosses a's bridge and comes back to b on another wire.
		a, b := newHosts(t)
		a.wire("in", b, "from")
		a.wire("out", b, "to")
		a.sh("ip link add br0 up type bridge; ip link set in master br0; ip link set out master br0")
		in, out := startRelay(t, a.mustAttach("in", Options{Ingress: true}, place)), startRelay(t, a.mustAttach("out", both, place))
		from, to := b.tap("from", 0), b.tap("to", unix.ETH_P_ALL)
		eventually(t, "the bridge forwards", func() bool { return strings.Count(a.sh("bridge link"), "forwarding") == 2 })
		tags := [][]byte{nil, {0x81, 0, 0xa0, 42}, {0x81, 0, 0, 0}, {0x88, 0xa8, 0, 7, 0x81, 0, 0x20, 42}}
		for _, tag := range tags {
			frame := testFrame(tuntest.StrangeMAC, tag...)
			from.send(frame)
			to.expect(frame)
		}
		if arrived, left := in.packets[Ingress].Load(), out.packets[Egress].Load(); min(arrived, left) < int64(len(tags)) {
			t.Errorf("only %d and %d frames were steered", arrived, left)
		}
	})
}

func TestArrivingFramesKeepTheirPacketType(t *testing.T) {
	eachHook(t, func(t *testing.T, place netdev.HookFunc) {
		a, b := newHosts(t)
		a.wire("eth0", b, "eth0")
		a.sh("ip link add br0 address 02:00:00:00:00:01 up promisc on type bridge; ip link set eth0 master br0")
		eventually(t, "the bridge forwards", func() bool { return strings.Contains(a.sh("bridge link"), "forwarding") })
		r := startRelay(t, a.mustAttach("br0", both, place))
		sender, stack := b.tap("eth0", 0), a.tap("br0", testProtocol)
		check := func(what string, to net.HardwareAddr, want uint8) {
			t.Helper()
			_, steered := r.seen(func() {
				sender.send(testFrame(to))
				if got := stack.expect(testFrame(to)); got != want {
					t.Errorf("a frame to %s has type %d, want %d", what, got, want)
				}
			})
			if steered == 0 {
				t.Errorf("a frame to %s was not steered", what)
			}
		}
		portMAC := a.mac("eth0")
		check("the bridge", a.mac("br0"), unix.PACKET_HOST)
		check("its port", portMAC, unix.PACKET_HOST)
		check("everyone", net.HardwareAddr{255, 255, 255, 255, 255, 255}, unix.PACKET_BROADCAST)
		check("a group", net.HardwareAddr{1, 0, 0x5e, 0, 0, 1}, unix.PACKET_MULTICAST)
		check("a stranger", tuntest.StrangeMAC, unix.PACKET_OTHERHOST)
		a.sh("ip link set eth0 address 02:00:00:00:00:02")
		check("the port's former address", portMAC, unix.PACKET_OTHERHOST)
	})
}

func TestNothingOfTheHostsCrossesOurDevice(t *testing.T) {
	eachHook(t, func(t *testing.T, place netdev.HookFunc) {
		a, b := newWiredHosts(t)
		r := startRelay(t, a.mustAttach("eth0", both, place))
		if shown := a.sh("ip -o addr; ip -6 route show table all; ip route show table all"); strings.Contains(shown, "-eth0") {
			t.Errorf("our devices have addresses or routes:\n%s", shown)
		}
		frame, wire, stack := testFrame(a.mac("eth0")), b.tap("eth0", testProtocol), a.tap("eth0", testProtocol)
		for _, device := range []string{"sle-eth0", "sli-eth0"} {
			_, _ = unix.Write(a.tap(device, 0).fd, frame) // refused with ENOBUFS
		}
		wantSteered(t, r, a, b)
		for _, s := range []tap{wire, stack} {
			if leaked, _ := s.next(50 * time.Millisecond); leaked != nil {
				t.Error("a frame that the host sent on our device came out of it")
			}
		}

		onDevice, frame := a.tap("sli-eth0", testProtocol), testFrame(net.HardwareAddr{255, 255, 255, 255, 255, 255})
		b.tap("eth0", 0).send(frame)
		stack.expect(frame)
		if leaked, _ := onDevice.next(50 * time.Millisecond); leaked != nil {
			t.Error("the host received a frame on our device")
		}
	})
}

func TestAnExemptRuleSeesTheVLANTag(t *testing.T) {
	eachHook(t, func(t *testing.T, place netdev.HookFunc) {
		a, b := newWiredHosts(t)
		r := startRelay(t, a.mustAttach("eth0", both, place))
		text := "[ingress]\nrate = '1mbit'\n[[ingress.class]]\nname = 'lan'\nexempt = true\nmatch = { vlan = 42 }"
		p := labtest.Must(labtest.Must(policy.Parse("test.toml", []byte(text)))(t).Resolve(policy.Ingress, 1500))(t)
		exemptions := labtest.Must(r.Port(Ingress).Tables().LoadExemptions(p.ExemptRules(), nil))(t)
		r.Port(Ingress).Tables().Exempt(exemptions)

		datagram := append([]byte{8, 0, 0x45, 0, 0, 100, 0, 0, 0, 0, 64, 17}, make([]byte, 90)...)
		sender := b.tap("eth0", 0)
		for _, tag := range [][]byte{nil, {0x81, 0, 0, 43}, {0x81, 0, 0, 42}, {0x81, 0, 0xa0, 42}} {
			sender.send(slices.Concat([]byte(tuntest.StrangeMAC), tuntest.SourceMAC, tag, datagram))
		}
		var keptBytes int64
		eventually(t, "two frames are kept", func() bool {
			exemptions.Collect(func(_ int, _, bytes int64) { keptBytes += bytes })
			return keptBytes == 200
		})
	})
}
