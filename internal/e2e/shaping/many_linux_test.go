package shaping

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"sluice/internal/daemon/api"
	"sluice/internal/lab"
	"sluice/internal/lab/labtest"
)

// node is a host with containers, and one daemon for all their links.
type node struct {
	*lab.Host
	t   *testing.T
	lab *lab.Lab
}

func newNode(t *testing.T) node {
	labtest.NeedPrograms(t, "ip")
	l := labtest.Lab(t)
	return node{labtest.Must(l.NewHost("node"))(t), t, l}
}

// container makes the one behind vethN, and returns a transfer to it.
func (n node) container(number int) lab.TCP {
	host := labtest.Must(n.lab.NewHost(fmt.Sprint("c", number)))(n.t)
	labtest.Check(n.t, lab.Connect(
		lab.End{Host: n.Host, Dev: fmt.Sprint("veth", number), Addresses: []string{fmt.Sprintf("192.0.2.%d/30", 4*number+1)}},
		lab.End{Host: host, Dev: "eth0", Addresses: []string{fmt.Sprintf("192.0.2.%d/30", 4*number+2)}}))
	return lab.TCP{From: n.Host, To: host, Address: netip.AddrFrom4([4]byte{192, 0, 2, byte(4*number + 2)})}
}

func (n node) sluice(args ...string) (string, error) { return n.Run(labtest.Binary(n.t), args...) }

// await returns an interface's status once it is being shaped.
func (n node) await(dev string) (s api.Status) {
	n.t.Helper()
	eventually(n.t, dev+" is shaped", func() bool {
		text, err := n.sluice("status", "--dev", dev, "--json")
		return err == nil && json.Unmarshal([]byte(text), &s) == nil && s.Shaping
	})
	return s
}

func TestOneDaemonShapesEachMatchingInterfaceAndFailsOpen(t *testing.T) {
	n := newNode(t)
	first := n.container(1)
	sh(t, n.Host, "ip link add odd0 type vxlan external dstport 4789")
	d := labtest.Daemon(t, n.Host, plain("--dev", "*", "--name", "all", "--direction", "both")...)
	second := n.container(2)
	n.await("veth2")
	wantShaped(t, first)
	wantShaped(t, lab.TCP{From: second.To, To: n.Host, Address: second.Address.Prev()})

	var listed []api.Status
	labtest.Check(t, json.Unmarshal([]byte(labtest.Must(n.sluice("status", "--dev", "all", "--json"))(t)), &listed))
	if len(listed) != 3 || listed[0].Shaping || !strings.Contains(listed[0].Reason, "shape the interface beneath") ||
		listed[1].Egress.Bytes.Sent < plainTransferBytes || listed[2].Egress.Bytes.Sent > plainTransferBytes/2 {
		t.Errorf("want odd0 refused, and veth1 and veth2 each with its own counts; got %+v", listed)
	}
	if said, err := n.sluice(plain("run", "--dev", "veth1")...); err == nil || !strings.Contains(err.Error(), "already running on veth1") {
		t.Errorf("a second daemon said %q, %v", said, err)
	}

	labtest.Must(n.sluice("set", "--dev", "veth2", "--rate", "100gbit", "--burst", "default"))(t)
	wantUnshaped(t, second)
	wantShaped(t, first)
	if fast := n.await("veth2").Egress.FastPathPackets; fast == 0 {
		t.Error("no packet took the fast path")
	}

	labtest.Check(t, n.DeleteLink("veth2"))
	eventually(t, "veth2 is forgotten", func() bool { _, err := n.sluice("status", "--dev", "veth2"); return err != nil })
	d.Kill()
	wantUnshaped(t, first)
	if links := sh(t, n.Host, "ip -br link"); strings.Contains(links, "sl") {
		t.Errorf("the kill has left\n%s", links)
	}
}

func TestASlowFlowLosesNothingBesideAFloodOnAnotherInterface(t *testing.T) {
	n := newNode(t)
	slow, flooded := n.container(1), n.container(2)
	unchanged := labtest.Unchanged(t, n.Host)
	// Without the fast path both must cross the ring.
	d := labtest.Daemon(t, n.Host, plain("--dev", "veth1", "--dev", "veth2", "--fast-path", "off")...)
	receiver, sink := labtest.Must(slow.To.Receive(slow.Address, 0))(t), labtest.Must(flooded.To.Sink(flooded.Address))(t)
	wantShaped(t, slow)

	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = lab.UDP{From: n.Host, To: sink, Length: 100, Duration: patience, Persist: true}.Send(ctx) // the status shows what it did
	}()
	const count, length = 125, 1000
	labtest.Must(lab.UDP{From: n.Host, To: receiver.Address, Length: length, Count: count, Gap: lab.GapAt(1e6, length)}.Send(t.Context()))(t)
	stop()
	<-ended
	lab.Eventually(2*time.Second, func() bool { return receiver.Count() == count })
	if flood := n.await("veth2").Egress; receiver.Count() != count || flood.Packets.Dropped == 0 {
		t.Errorf("%d of %d arrived, beside %+v", receiver.Count(), count, flood.Packets)
	}
	labtest.Check(t, d.Stop())
	unchanged()
}

func TestAFastPathThatStartsSmallGrowsWithItsFlows(t *testing.T) {
	n := newNode(t)
	to := n.container(1)
	labtest.Daemon(t, n.Host, "--dev", "veth*", "--config", writeConfig(t, "[egress]\nrate = '10gbit'\n[[egress.class]]\nname = 'web'\nmatch = [{dport = 443}]"))
	conn := labtest.Must(lab.Open(n.Host, func() (*net.UDPConn, error) { return net.ListenUDP("udp4", nil) }))(t)
	defer conn.Close() //nolint:errcheck // nothing to lose
	const flows = 1000 // four times what the first table holds
	eventually(t, "most flows stay in the kernel", func() bool {
		before := n.await("veth1").Egress.FastPathPackets
		for port := range uint16(flows) {
			labtest.Must(conn.WriteToUDPAddrPort(nil, netip.AddrPortFrom(to.Address, 1000+port)))(t)
		}
		return n.await("veth1").Egress.FastPathPackets-before > flows*7/10
	})
}
