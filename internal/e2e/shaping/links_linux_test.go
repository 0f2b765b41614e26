package shaping

import (
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"sluice/internal/lab"
	"sluice/internal/lab/labtest"
)

func TestEachDirectionShapesLocalAndForwardedTraffic(t *testing.T) {
	for _, direction := range []string{"egress", "ingress", "both"} {
		t.Run(direction, func(t *testing.T) {
			row := warmRow(t)
			unchanged := labtest.Unchanged(t, row.Router)
			d := onRouter(t, row, plain("--direction", direction)...)
			for way, transfers := range map[string][]lab.TCP{
				"egress":  {row.TCP(), {From: row.Router, To: row.Server, Address: lab.Server6}},
				"ingress": {download(row), {From: row.Server, To: row.Router, Address: lab.ServerGateway6}},
			} {
				for _, tcp := range transfers {
					if direction == way || direction == "both" {
						wantShaped(t, tcp)
					} else {
						wantUnshaped(t, tcp)
					}
				}
			}
			labtest.Check(t, d.Stop())
			unchanged()
		})
	}
}

func TestIngressRateGivesArrivingTrafficItsOwnRate(t *testing.T) {
	row := warmRow(t)
	onRouter(t, row, "--rate", "1gbit", "--burst", "15000", "--ingress-rate", "20mbit")
	wantShaped(t, download(row))
	wantUnshaped(t, row.TCP())
}

var near, far = netip.MustParseAddr("203.0.113.1"), netip.MustParseAddr("203.0.113.2")

func wantShapedBothWays(t *testing.T, here, there *lab.Host, own, peer netip.Addr) {
	t.Helper()
	wantShaped(t, lab.TCP{From: here, To: there, Address: peer})
	wantShaped(t, lab.TCP{From: there, To: here, Address: own})
}

func twoHosts(t *testing.T) (here, there *lab.Host) {
	l := labtest.Lab(t)
	return labtest.Must(l.NewHost("here"))(t), labtest.Must(l.NewHost("there"))(t)
}

func TestABridgePortIsShaped(t *testing.T) {
	l := labtest.Lab(t)
	a, bridge, b := labtest.Must(l.NewHost("a"))(t), labtest.Must(l.NewHost("bridge"))(t), labtest.Must(l.NewHost("b"))(t)
	labtest.Check(t, lab.Connect(lab.End{Host: a, Dev: lab.Eth, Addresses: []string{near.String() + "/24"}}, lab.End{Host: bridge, Dev: "port0"}))
	labtest.Check(t, lab.Connect(lab.End{Host: b, Dev: lab.Eth, Addresses: []string{far.String() + "/24"}}, lab.End{Host: bridge, Dev: "port1"}))
	labtest.Check(t, bridge.Bridge("br0", "port0", "port1"))
	labtest.Daemon(t, bridge, plain("--dev", "port1", "--direction", "both")...)
	wantShapedBothWays(t, a, b, near, far)
}

func TestAnIPOnlyLinkIsShaped(t *testing.T) {
	// The link is the far end of another daemon's test interface.
	here, there := twoHosts(t)
	labtest.Daemon(t, there, "--tun", "ip0", "--addr", far.String(), "--peer", near.String(), "--netns", here.Path(), "--rate", "10gbit")
	labtest.Daemon(t, here, plain("--dev", "ip0", "--direction", "both")...)
	wantShapedBothWays(t, here, there, near, far)
}

func TestTheTestInterface(t *testing.T) {
	for _, test := range []struct{ addr, peer, offload, direction string }{
		{"203.0.113.1", "203.0.113.2", "auto", "egress"},
		{"203.0.113.1/24", "203.0.113.2/24", "off", "ingress"},
		{"2001:db8::1", "2001:db8::2", "auto", "both"},
	} {
		t.Run(test.addr, func(t *testing.T) {
			here, there := twoHosts(t)
			hereUnchanged, thereUnchanged := labtest.Unchanged(t, here), labtest.Unchanged(t, there)
			d := labtest.Daemon(t, here, plain("--tun", "test0", "--addr", test.addr, "--peer", test.peer, "--netns", there.Path(),
				"--offload", test.offload, "--direction", test.direction)...)
			bare := func(text string) netip.Addr { return netip.MustParseAddr(strings.TrimSuffix(text, "/24")) }
			for way, tcp := range map[string]lab.TCP{
				"egress":  {From: here, To: there, Address: bare(test.peer)},
				"ingress": {From: there, To: here, Address: bare(test.addr)},
			} {
				if test.direction == way || test.direction == "both" {
					wantShaped(t, tcp)
				} else {
					wantUnshaped(t, tcp)
				}
			}
			labtest.Check(t, d.Stop())
			hereUnchanged()
			thereUnchanged()
		})
	}
}

const strictRouter = `
table ip router {
	chain forward {
		type filter hook forward priority 0; policy drop
		ct state established,related accept
		iifname "left" oifname "right" accept
	}
	chain input { type filter hook input priority 0; policy drop; }
	chain translate { type nat hook postrouting priority 100; oifname "right" masquerade; }
}`

func TestNATAFirewallAndOthersFiltersWorkAsBefore(t *testing.T) {
	labtest.NeedPrograms(t, "nft")
	row := warmRow(t)
	rules := filepath.Join(t.TempDir(), "rules.nft")
	labtest.Check(t, os.WriteFile(rules, []byte(strictRouter), 0o600))
	labtest.Check(t, row.Router.Sysctl("net/ipv4/conf/all/rp_filter", "1"))
	sh(t, row.Server, "ip route del default") // only translated packets can be answered
	sh(t, row.Router, `nft -f %s
		ip link add mirror up type bridge
		tc qdisc add dev right root tbf rate 1gbit burst 1mb latency 50ms
		tc qdisc add dev right clsact
		for side in egress ingress; do
			tc filter add dev right $side prio 10 protocol ip u32 match ip protocol 1 0xff action mirred egress mirror dev mirror
		done`, rules)
	ownSettings := func() string {
		return sh(t, row.Router, "nft list ruleset; ip route; ip rule; tc qdisc show dev right root; tc filter show dev right egress | grep -c u32")
	}
	before := ownSettings()

	d := onRouter(t, row, plain("--direction", "both")...)
	wantShaped(t, row.TCP())
	if replies := sh(t, row.Client, "ping -n -c 5 -i 0.01 %v", lab.Server4); strings.Count(replies, "ttl=63") != 5 {
		t.Errorf("want five replies that crossed one router:\n%s", replies)
	}
	for _, side := range []string{"egress", "ingress"} {
		if counted := sh(t, row.Router, "tc -s filter show dev right %s", side); !regexp.MustCompile(`\b5 pkt`).MatchString(counted) {
			t.Errorf("the %s filter did not see each ping once:\n%s", side, counted)
		}
	}
	if during := ownSettings(); during != before {
		t.Errorf("the router's settings were\n%s\nand are now\n%s", before, during)
	}
	labtest.Check(t, d.Stop())
	if after := ownSettings(); after != before {
		t.Errorf("the router's settings were\n%s\nand ended as\n%s", before, after)
	}
}

func TestATunnelAndItsLinkEachChargeOnce(t *testing.T) {
	row := warmRow(t)
	const vxlan = "ip link add vx0 up type vxlan id 7 dstport 4789 remote %v dev %s; ip addr add %v/24 dev vx0"
	sh(t, row.Router, vxlan, lab.Server4, lab.ToServer, near)
	sh(t, row.Server, vxlan, lab.ServerGateway4, lab.Eth, far)

	lower := onRouter(t, row, plain("--direction", "both")...)
	wantShapedBothWays(t, row.Router, row.Server, near, far)

	upper := labtest.Daemon(t, row.Router, plain("--dev", "vx0", "--direction", "both")...)
	const pings, chatter = 100, 30
	before := map[*lab.Daemon]lab.Status{lower: status(t, lower), upper: status(t, upper)}
	if replies := labtest.Must(row.Router.Ping(far, pings, 2*time.Millisecond))(t); len(replies) != pings {
		t.Errorf("%d of %d pings were answered", len(replies), pings)
	}
	for d, was := range before {
		now := status(t, d)
		for _, charged := range []int64{now.Egress.Packets.Sent - was.Egress.Packets.Sent, now.Ingress.Packets.Sent - was.Ingress.Packets.Sent} {
			if charged < pings || charged > pings+chatter {
				t.Errorf("the daemon on %s charged %d packets for %d pings", d.Dev, charged, pings)
			}
		}
	}
}
