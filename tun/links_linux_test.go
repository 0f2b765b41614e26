package tun

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"golang.org/x/sys/unix"

	"sluice/internal/lab"
	"sluice/internal/lab/labtest"
	"sluice/internal/packet"
	"sluice/tun/internal/netdev"
	"sluice/tun/internal/setup"
	"sluice/tun/internal/tuntest"
)

// These links need something that a packet's bytes do not hold.

// upload sends a stream to an address at which server listens, by whatever translation.
func (h host) upload(server net.Listener, address string) {
	h.t.Helper()
	labtest.Check(h.t, server.(*net.TCPListener).SetDeadline(time.Now().Add(patience)))
	client := labtest.Must(lab.Open(h.Host, func() (net.Conn, error) { return net.DialTimeout("tcp", address, patience) }))(h.t)
	sent := bytes.Repeat([]byte("sluice, "), streamBytes/8)
	go func() { _, _ = client.Write(sent); _ = client.Close() }() // the receiver tells of a failure
	accepted := labtest.Must(server.Accept())(h.t)
	defer func() { _ = accepted.Close() }()
	labtest.Check(h.t, accepted.SetDeadline(time.Now().Add(patience)))
	if got := labtest.Must(io.ReadAll(accepted))(h.t); !bytes.Equal(got, sent) {
		h.t.Fatalf("%d of %d bytes arrived, or some changed", len(got), len(sent))
	}
}

func TestPublishedPortsWorkOnABridgeWithNetfilter(t *testing.T) {
	eachHook(t, func(t *testing.T, place netdev.HookFunc) {
		l := labtest.Lab(t)
		newHost := func(name string) host { return host{labtest.Must(l.NewHost(name))(t), t} }
		node, outside, web, other := newHost("node"), newHost("outside"), newHost("web"), newHost("other")
		node.sh("ip link add br0 address 02:00:00:00:00:01 up type bridge; ip addr add 192.0.2.1/24 dev br0")
		if _, err := os.Stat("/proc/sys/net/bridge"); err != nil {
			labtest.Missing(t, "br_netfilter")
		}
		node.wire("eth0", outside, "eth0")
		node.sh("ip addr add 198.51.100.1/24 dev eth0; cd /proc/sys/net; echo 1 >ipv4/ip_forward; echo 1 >bridge/bridge-nf-call-iptables")
		outside.sh("ip addr add 198.51.100.2/24 dev eth0")
		node.nft(`table ip t {
			chain pre { type nat hook prerouting priority -100; tcp dport 8080 dnat to 192.0.2.2:80; tcp dport 8081 dnat to 198.51.100.2:80; }
			chain post { type nat hook postrouting priority 100; ip saddr 192.0.2.0/24 oifname eth0 masquerade; }
		}`)
		r := startRelay(t, node.mustAttach("br0", both, place))

		// Containers come after the start.
		for i, container := range []host{web, other} {
			node.wire(container.Name, container, "eth0")
			node.sh("ip link set %s master br0", container.Name)
			container.sh("ip addr add 192.0.2.%d/24 dev eth0; ip route add default via 192.0.2.1", 2+i)
		}
		eventually(t, "the bridge forwards", func() bool { return strings.Count(node.sh("bridge link"), "forwarding") == 2 })
		r.look()
		inside, far := labtest.Must(web.Listen("tcp4", ":80"))(t), labtest.Must(outside.Listen("tcp4", ":80"))(t)
		defer func() { _, _ = inside.Close(), far.Close() }()

		for _, c := range []struct {
			from    host
			server  net.Listener
			address string
			steered [2]int64 // in streams
		}{
			{other, inside, "198.51.100.1:8080", [2]int64{Ingress: 1}},
			{outside, inside, "198.51.100.1:8080", [2]int64{Egress: 1}},
			{other, far, "192.0.2.1:8081", [2]int64{Ingress: 1}},
			{other, inside, "192.0.2.2:80", [2]int64{}},
		} {
			r.bytes[Egress].Store(0)
			r.bytes[Ingress].Store(0)
			c.from.upload(c.server, c.address)
			if got := [2]int64{r.bytes[Egress].Load() / streamBytes, r.bytes[Ingress].Load() / streamBytes}; got != c.steered {
				t.Errorf("from %s to %s: the stream was steered %v times, want %v", c.from.Name, c.address, got, c.steered)
			}
		}
		if warnings := r.Warnings(); len(warnings) != 1 || !strings.Contains(warnings[0], "give a port as --dev") {
			t.Errorf("the warnings are %q", warnings)
		}

		node.sh("ip link set web nomaster; ip link del other")
		if state, _ := r.look(); !state.Shaping || strings.Contains(node.sh("tc filter show dev web ingress"), "sluice") {
			t.Errorf("after the ports left, the state is %+v, or a filter stayed", state)
		}
	})
}

// mockCard has frames arrive on dev marked as verified.
func (h host) mockCard(dev string) {
	const verdictNext = -1
	var undo setup.Undo
	h.t.Cleanup(func() { _ = undo.Run() })
	program := labtest.Must(ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.SchedCLS, Instructions: asm.Instructions{
		asm.Mov.Imm(asm.R2, unix.BPF_CSUM_LEVEL_INC), asm.FnCsumLevel.Call(), asm.Mov.Imm(asm.R0, verdictNext), asm.Return(),
	}}))(h.t)
	undo.Add(program.Close)
	h.must(func() error {
		ns, err := netdev.OpenNamespace(netdev.OwnNamespace, func(int) {}, &undo)
		if err != nil {
			return err
		}
		placed, err := netdev.HookBest(ns, labtest.Must(ns.LinkByName(dev))(h.t), Ingress, program)
		if err == nil {
			undo.Add(placed.Close)
		}
		return err
	})
}

// staleSegment is TCP from b to a port of a, with a wrong checksum.
func staleSegment(to net.HardwareAddr, port uint16, payloadBytes int) []byte {
	buffer := gopacket.NewSerializeBuffer()
	ip := &layers.IPv4{Version: 4, TTL: 64, Protocol: layers.IPProtocolTCP, SrcIP: b4.AsSlice(), DstIP: a4.AsSlice()}
	tcp := &layers.TCP{SrcPort: 9, DstPort: layers.TCPPort(port), ACK: true}
	_ = tcp.SetNetworkLayerForChecksum(ip) // it refuses only other layers
	if err := gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true},
		&layers.Ethernet{SrcMAC: tuntest.SourceMAC, DstMAC: to, EthernetType: layers.EthernetTypeIPv4}, ip, tcp, make(gopacket.Payload, payloadBytes)); err != nil {
		panic(err)
	}
	frame := buffer.Bytes()
	frame[len(frame)-1]++
	return frame
}

func TestFramesThatTheCardCoalescedArrive(t *testing.T) {
	t.Parallel()
	for _, offload := range []bool{true, false} {
		// The card's frames reach a macvlan whose MTU they exceed.
		a, b := newHosts(t)
		a.wire("card", b, "eth0")
		a.sh("ip link set card mtu 65000; ip link add link card name eth0 mtu 1500 type macvlan; echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore")
		b.sh("ip link set eth0 mtu 65000")
		a.address("eth0", 1)
		b.address("eth0", 2)
		a.mockCard("card")
		r := startRelay(t, a.mustAttach("eth0", Options{Ingress: true, Offload: offload}, netdev.HookBest))
		segments := make(chan int, 10)
		observe := func(_ Direction, frame []byte, _ Context) {
			var h packet.Header
			if h.Parse(frame, r.Port(Ingress).Framing(), 0); h.Proto == packet.ProtoTCP {
				count, _, _ := h.Segments()
				segments <- count
			}
		}
		r.observe.Store(&observe)

		// The host resets a segment for a closed port only if it accepts the checksum.
		for i, count := range []int{1, 3, 40} {
			b.tap("eth0", 0).send(staleSegment(a.mac("eth0"), 9, count*1460))
			eventually(t, fmt.Sprintf("a frame of %d segments is reset (offload %t)", count, offload), func() bool {
				return slices.Contains(strings.Fields(a.sh("nstat -asz TcpOutRsts")), fmt.Sprint(i+1))
			})
			if got := <-segments; offload && got != count {
				t.Errorf("a frame of %d segments was read as %d", count, got)
			}
		}
	}
}

func TestPathMTUDiscoveryWorksThroughAShapedTunnel(t *testing.T) {
	t.Parallel()
	a, b := newHosts(t)
	a.wire("eth0", b, "eth0")
	for i, h := range []host{a, b} {
		h.sh("ip addr add 198.51.100.%d/24 dev eth0; ip link add vx0 mtu 1450 type vxlan id 7 dstport 4789 remote 198.51.100.%d df set", 1+i, 2-i)
		h.address("vx0", 1+i)
	}
	r := startRelay(t, a.mustAttach("vx0", both, netdev.HookBest))
	a.sh("ip route add 198.51.100.2 dev eth0 mtu 1350")
	r.look()
	for _, to := range []netip.Addr{b4, b6} {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		if r.bytes[Egress].Store(0); to.Is6() { // one packet is enough
			labtest.Must(a.Ping(to, 1, time.Second))(t)
			labtest.Must(a.Ping(to, 1, time.Second, "-s", "1350", "-M", "do", "-W", "0.2"))(t)
			eventually(t, "a ping has told of the MTU", func() bool { return strings.Contains(a.sh("ip route get %v", to), "mtu 1300") })
		}
		labtest.Must(lab.TCP{From: a.Host, To: b.Host, Address: to}.Send(ctx, streamBytes))(t)
		if route := a.sh("ip route get %v", to); !strings.Contains(route, "mtu 1300") || r.bytes[Egress].Load() < streamBytes*9/10 {
			t.Errorf("%d of %d bytes were steered, and the route is %s", r.bytes[Egress].Load(), streamBytes, route)
		}
	}
}

func TestATunnelsInnerChecksumIsFinishedBeneathIt(t *testing.T) {
	t.Parallel()
	a, b := newHosts(t)
	tunnel(a, b, "vx0")
	r := startRelay(t, a.mustAttach("eth0", both, netdev.HookBest))
	observe := func(d Direction, frame []byte, _ Context) {
		if start := binary.NativeEndian.Uint16(frame[6:]); d == Egress && frame[0]&unix.VIRTIO_NET_HDR_F_NEEDS_CSUM != 0 && start > 14+40 {
			t.Errorf("a checksum from byte %d on is unfinished", start)
		}
	}
	r.observe.Store(&observe)
	a.stream(b, a4, b4)
	a.stream(b, a6, b6)
}

func TestAPTPEventNeverMeetsOurDevice(t *testing.T) {
	t.Parallel()
	a, b := newWiredHosts(t)
	a.mustExchange(b) // so that ARP is done
	port := a.mustAttach("eth0", Options{Egress: true}, netdev.HookBest).Port(Egress)
	receiver := labtest.Must(b.Receive(b4, 319))(t)
	defer receiver.Close()
	sender := a.dialPTP(ptpEventPort)
	defer func() { _ = sender.Close() }()
	wire, frame := b.tap("eth0", unix.ETH_P_1588), testFrame(b.mac("eth0"))
	binary.BigEndian.PutUint16(frame[12:], unix.ETH_P_1588)

	// Nobody reads, so whatever is steered stays in the device.
	port.Beat()
	labtest.Must(sender.Write(make([]byte, 44)))(t)
	a.tap("eth0", 0).send(frame)
	wire.expect(frame)
	eventually(t, "the event arrives", func() bool { return receiver.Count() == 1 })
}
