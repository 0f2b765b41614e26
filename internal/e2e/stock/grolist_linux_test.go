//go:build vm

package stock

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"sluice/internal/daemon/api"
	"sluice/internal/lab"
	"sluice/internal/lab/labtest"
)

// With rx-gro-list on, a burst of UDP arrives as a list of packets behind one head. To hand it to a
// TUN device, the kernel copies the head's MAC header in front of each packet, and does not check for
// room. So a header that Sluice had lengthened would panic the kernel.
func TestGROListsArriveWholeAtTheRate(t *testing.T) {
	for _, link := range []struct {
		name    string
		connect func(*testing.T, *lab.Row)
	}{
		{"e1000", connectByCards}, // leaves 64 bytes before the MAC header, as many drivers do
		{"veth", needVethWithGRO}, // leaves 2
	} {
		for _, path := range []listPath{
			{name: "ingress", direction: "ingress", dev: lab.ToServer, local: true},
			// Only a lower device can mark a packet before the ingress hook.
			{name: "macvlan", direction: "ingress", dev: upper, local: true, marked: true},
			{name: "forwarded", direction: "egress", dev: lab.ToClient, marked: true},
		} {
			t.Run(link.name+"/"+path.name, func(t *testing.T) {
				row := labtest.Row(t)
				link.connect(t, row)
				path.build(t, row)
				path.test(t, row)
			})
		}
	}
}

// A listPath is the way from the server, through a shaped interface of the router, to a receiver.
type listPath struct {
	name           string
	direction, dev string // to shape
	local          bool   // the receiver is on the router, so its packets have an owner
	marked         bool   // packets get a mark before Sluice, and are dropped after it if they have none
}

const datagrams, datagramBytes = 96, 1250

// connectByCards puts the machine's two cards in place of the veth between router and server.
func connectByCards(t *testing.T, row *lab.Row) {
	awaitCards(t)
	labtest.Check(t, row.Router.DeleteLink(lab.ToServer))
	lendCard(t, card, row.Router, lab.ToServer, lab.ServerGateway4)
	lendCard(t, farCard, row.Server, lab.Eth, lab.Server4)
	labtest.Check(t, row.Server.RouteVia(lab.ServerGateway4))
}

func needVethWithGRO(t *testing.T, row *lab.Row) {
	if strings.HasPrefix(sh(t, row.Router, "uname -r"), "5.10.") {
		t.Skip("a veth has GRO only from Linux 5.13")
	}
}

func (p listPath) build(t *testing.T, row *lab.Row) {
	// The timeout makes GRO wait for the rest of a burst.
	const setGRO = `ethtool -K %s gro on rx-gro-list %s
		unshare --mount sh -ec 'mount -t sysfs sysfs /sys; echo %d >/sys/class/net/%[1]s/gro_flush_timeout'`
	sh(t, row.Router, setGRO, lab.ToServer, "on", 2*time.Millisecond)
	t.Cleanup(func() { sh(t, row.Router, setGRO, lab.ToServer, "off", 0) })

	if p.dev == upper {
		labtest.Check(t, row.Router.Sysctl("net/ipv4/conf/all/arp_ignore", "1")) // or the lower device answers for the macvlan
		sh(t, row.Router, `ip addr flush dev %s; ip link add %s up link %[1]s type macvlan; ip addr add %[3]v/24 dev %[2]s`,
			lab.ToServer, upper, lab.ServerGateway4)
	}
	if p.marked {
		sh(t, row.Router, `nft 'table netdev marks { chain arriving { type filter hook ingress device "%s" priority 0; meta mark set 7; }; }'
			tc qdisc add dev %s clsact
			tc filter add dev %[2]s %[3]s prio 100 protocol ip handle 7 fw action pass
			tc filter add dev %[2]s %[3]s prio 101 protocol ip u32 match ip protocol 17 0xff action drop`, lab.ToServer, p.dev, p.direction)
	}
	awaitReply(t, row.Server, lab.ServerGateway4)
	awaitReply(t, row.Server, lab.Client4)
}

func (p listPath) test(t *testing.T, row *lab.Row) {
	sh(t, row.Router, `nft 'table ip lists { chain arriving { type filter hook prerouting priority 0; meta length > 1500 counter; }; }'`)
	p.download(t, row)
	if counter := sh(t, row.Router, "nft list table ip lists"); strings.Contains(counter, "packets 0 ") {
		t.Fatalf("without Sluice, no datagrams arrived as a list:\n%s", counter)
	}

	file := filepath.Join(t.TempDir(), "policy.toml")
	write := func(match string) {
		policy := fmt.Sprintf("[%s]\nrate = '%.0fbit'\nburst = '%dB'\nqueue = 'fifo'\nlimit = '1MB'\nclass = [{ name = 'matched', match = { %s } }]\n",
			p.direction, slow, listBurstBytes, match)
		labtest.Check(t, os.WriteFile(file, []byte(policy), 0o644))
	}
	write("proto = 'udp'")
	d := labtest.Daemon(t, row.Router, "--dev", p.dev, "--config", file)
	t.Run("plain", func(t *testing.T) { wantSlowRate(t, p.download(t, row)) })
	t.Run("owners", func(t *testing.T) {
		write("user = 'root'")
		labtest.Must(d.Control("reload"))(t)
		before := p.matched(t, d)
		wantSlowRate(t, p.download(t, row))
		if owned := p.matched(t, d) - before; p.local && owned != datagrams || !p.local && owned != 0 {
			t.Errorf("%d of %d datagrams had an owner", owned, datagrams)
		}
	})
	labtest.Check(t, d.Stop())
}

// matched returns how many packets the policy's class has sent.
func (p listPath) matched(t *testing.T, d *lab.Daemon) int64 {
	var status api.Status
	labtest.Check(t, json.Unmarshal(labtest.Must(d.Status())(t).JSON, &status))
	direction := status.Ingress
	if p.direction == "egress" {
		direction = status.Egress
	}
	return direction.Classes[0].Packets.Sent
}

// download sends bursts from the server, and requires that each datagram arrives once, in order and at its full length.
func (p listPath) download(t *testing.T, row *lab.Row) []lab.Datagram {
	t.Helper()
	host, address := row.Client, lab.Client4
	if p.local {
		host, address = row.Router, lab.ServerGateway4
	}
	receiver := labtest.Must(host.Receive(address, 0))(t)
	defer receiver.Close()
	udp := lab.UDP{From: row.Server, To: receiver.Address, Length: datagramBytes, Count: datagrams, Burst: 8, Gap: lab.GapAt(4*slow, datagramBytes)}
	labtest.Must(udp.Send(t.Context()))(t)
	lab.Eventually(10*time.Second, func() bool { return receiver.Count() >= datagrams })
	arrived := receiver.Drain(100 * time.Millisecond)
	if len(arrived) != datagrams {
		t.Fatalf("%d of %d datagrams arrived", len(arrived), datagrams)
	}
	for i, d := range arrived {
		if d.Sequence != i || d.Length != datagramBytes {
			t.Fatalf("arrival %d is datagram %d, with %d bytes", i, d.Sequence, d.Length)
		}
	}
	return arrived
}

const listBurstBytes = 5000

// wantSlowRate requires that no datagram is early. The median gap shows that the rate is reached, whatever pauses the host makes.
func wantSlowRate(t *testing.T, arrived []lab.Datagram) {
	t.Helper()
	gap := lab.GapAt(slow, datagramBytes)
	var gaps []time.Duration
	for i := 1; i < len(arrived); i++ {
		due := time.Duration(i+1-listBurstBytes/datagramBytes) * gap
		if took := arrived[i].Arrived.Sub(arrived[0].Sent); took < due {
			t.Fatalf("datagram %d arrived after %v, and was not due before %v", i, took, due)
		}
		gaps = append(gaps, arrived[i].Arrived.Sub(arrived[i-1].Arrived))
	}
	slices.Sort(gaps)
	median := gaps[len(gaps)/2]
	if t.Logf("the median gap is %v, and the rate's is %v", median, gap); median > gap*3/2 {
		t.Error("that is too slow")
	}
}
