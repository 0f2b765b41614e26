package shaping

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"sluice/internal/lab"
	"sluice/internal/lab/labtest"
)

// finishChecksums makes the router segment and checksum what it sends, as a
// card would. A veth otherwise delivers unfinished checksums, which nobody checks.
func finishChecksums(t *testing.T, row *lab.Row) {
	sh(t, row.Router, "ethtool -K %s tx off; ethtool -K %s tx off", lab.ToServer, lab.ToClient)
}

func TestPayloadsArriveIntact(t *testing.T) {
	labtest.NeedPrograms(t, "ethtool")
	// The slow policy cuts super-packets to single segments, the fast one to larger pieces or not at all.
	for _, policy := range [][]string{{"--rate", "40mbit", "--burst", "3000"}, {"--rate", "500mbit"}} {
		for _, offload := range []string{"auto", "off"} {
			t.Run(fmt.Sprint(policy[1], " offload ", offload), func(t *testing.T) {
				row := warmRow(t)
				finishChecksums(t, row)
				onRouter(t, row, slices.Concat(policy, []string{"--direction", "both", "--offload", offload, "--limit", "1m"})...)
				for _, way := range []lab.TCP{
					{From: row.Client, To: row.Server, Address: lab.Server4}, {From: row.Client, To: row.Server, Address: lab.Server6},
					{From: row.Server, To: row.Client, Address: lab.Client4}, {From: row.Server, To: row.Client, Address: lab.Client6},
				} {
					send(t, way, plainTransferBytes)
					sendSuperDatagram(t, way.From, way.To, way.Address)
				}
				for _, h := range []*lab.Host{row.Client, row.Server} {
					// TCP would hide a bad checksum by sending again.
					if bad := sh(t, h, "nstat -asz '*CsumErrors' '*InHdrErrors' | awk 'NR > 1 && $2 > 0'"); bad != "" {
						t.Errorf("the %s counted errors:\n%s", h.Name, bad)
					}
				}
			})
		}
	}
}

func listenUDP(t *testing.T, h *lab.Host, at netip.AddrPort) *net.UDPConn {
	t.Helper()
	conn := labtest.Must(lab.Open(h, func() (*net.UDPConn, error) { return net.ListenUDP("udp", net.UDPAddrFromAddrPort(at)) }))(t)
	t.Cleanup(func() { _ = conn.Close() })
	labtest.Check(t, conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

// dialUDP opens a connected socket and lets configure set its options.
func dialUDP(t *testing.T, h *lab.Host, to net.Addr, configure func(fd int) error) net.Conn {
	t.Helper()
	conn := labtest.Must(h.Dial("udp", to.String()))(t)
	t.Cleanup(func() { _ = conn.Close() })
	var err error
	labtest.Check(t, labtest.Must(conn.(*net.UDPConn).SyscallConn())(t).Control(func(fd uintptr) { err = configure(int(fd)) }))
	labtest.Check(t, err)
	return conn
}

// sendSuperDatagram writes 30 segments and a short one in one call, and expects each as a datagram.
func sendSuperDatagram(t *testing.T, from, to *lab.Host, address netip.Addr) {
	t.Helper()
	const segmentBytes = 1201
	receiver := listenUDP(t, to, netip.AddrPortFrom(address, 0))
	sender := dialUDP(t, from, receiver.LocalAddr(), func(fd int) error {
		return unix.SetsockoptInt(fd, unix.IPPROTO_UDP, unix.UDP_SEGMENT, segmentBytes)
	})
	payload := make([]byte, 30*segmentBytes+77)
	labtest.Must(rand.NewChaCha8([32]byte{}).Read(payload))(t)
	labtest.Must(sender.Write(payload))(t)
	buffer := make([]byte, len(payload))
	for want := range slices.Chunk(payload, segmentBytes) {
		if got := buffer[:labtest.Must(receiver.Read(buffer))(t)]; !bytes.Equal(got, want) {
			t.Fatalf("a datagram to %v arrived changed: %d bytes for %d", address, len(got), len(want))
		}
	}
}

func TestAPortRuleMatchesBehindExtensionHeaders(t *testing.T) {
	row := warmRow(t)
	d := labtest.Daemon(t, row.Router, "--config", writeConfig(t, `
		dev = "right"
		[egress]
		rate = "100mbit"
		[[egress.class]]
		name = "limited"
		match = [{ proto = "udp", dport = 5060 }]
		rate = "8bit"
		burst = 1500
		start = "empty"
		exceed = "drop"`))
	d.Dev = lab.ToServer

	plainSocket := func(int) error { return nil }
	withOptions := func(fd int) error {
		const padding = "\x00\x00\x01\x04\x00\x00\x00\x00"
		return unix.SetsockoptString(fd, unix.IPPROTO_IPV6, unix.IPV6_DSTOPTS, padding)
	}
	for i, test := range []struct {
		address   netip.Addr
		configure func(int) error
	}{{lab.Server4, plainSocket}, {lab.Server6, plainSocket}, {lab.Server6, withOptions}} {
		free := listenUDP(t, row.Server, netip.AddrPortFrom(test.address, 0))
		limited := net.UDPAddrFromAddrPort(netip.AddrPortFrom(test.address, 5060))
		for _, to := range []net.Addr{limited, free.LocalAddr()} {
			labtest.Must(dialUDP(t, row.Client, to, test.configure).Write(make([]byte, 1000)))(t)
		}
		labtest.Must(free.Read(make([]byte, 1000)))(t)
		eventually(t, "the rule drops its datagram", func() bool { return status(t, d).Egress.Packets.Dropped == int64(i+1) })
	}
}
