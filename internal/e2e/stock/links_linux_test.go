//go:build vm

package stock

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/lab"
	"sluice/internal/lab/labtest"
)

// A pair is two hosts joined by their eth0. Sluice runs on the first.
type pair [2]*lab.Host

func newPair(t *testing.T) pair {
	l := labtest.Lab(t)
	p := pair{labtest.Must(l.NewHost("here"))(t), labtest.Must(l.NewHost("there"))(t)}
	labtest.Check(t, lab.Connect(lab.End{Host: p[0], Dev: lab.Eth}, lab.End{Host: p[1], Dev: lab.Eth}))
	return p
}

// upper is the interface that each kind of link adds to both hosts.
const upper = "link0"

func addresses(host int) (v4, v6 netip.Addr) {
	return netip.MustParseAddr(fmt.Sprint("203.0.113.", 1+host)), netip.MustParseAddr(fmt.Sprint("2001:db8::", 1+host))
}

func (p pair) address(t *testing.T) {
	for i, h := range p {
		v4, v6 := addresses(i)
		labtest.Check(t, h.AddAddresses(upper, v4.String()+"/24", v6.String()+"/64"))
		labtest.Check(t, h.SetUp(upper, true))
	}
	v4, v6 := addresses(1)
	awaitReply(t, p[0], v4)
	awaitReply(t, p[0], v6)
}

// transfers go each way, over each version of IP.
func (p pair) transfers() (all []lab.TCP) {
	for to := range p {
		v4, v6 := addresses(to)
		all = append(all, lab.TCP{From: p[1-to], To: p[to], Address: v4}, lab.TCP{From: p[1-to], To: p[to], Address: v6})
	}
	return all
}

func vlan(t *testing.T, p pair) {
	for _, h := range p {
		sh(t, h, "ip link add %s link eth0 type vlan id 7", upper)
	}
}

func bond(mode string) func(*testing.T, pair) {
	return func(t *testing.T, p pair) {
		labtest.Check(t, lab.Connect(lab.End{Host: p[0], Dev: "eth1"}, lab.End{Host: p[1], Dev: "eth1"}))
		for _, h := range p {
			sh(t, h, `ip link add %s type bond mode %s miimon 100
				for port in eth0 eth1; do ip link set $port down; ip link set $port master %[1]s; done`, upper, mode)
		}
	}
}

func wireGuard(t *testing.T, p pair) {
	keys := [2]string{filepath.Join(t.TempDir(), "key"), filepath.Join(t.TempDir(), "key")}
	for _, key := range keys {
		labtest.Check(t, os.WriteFile(key, []byte(sh(t, p[0], "wg genkey")), 0o600))
	}
	for i, h := range p {
		sh(t, h, `ip addr add 198.51.100.%d/24 dev eth0; ip link add %s type wireguard
			wg set %[2]s listen-port 51820 private-key %s peer $(wg pubkey <%s) endpoint 198.51.100.%d:51820 allowed-ips 203.0.113.0/24,2001:db8::/64`,
			1+i, upper, keys[i], keys[1-i], 2-i)
	}
}

// pppoe joins the hosts as a DSL router joins its provider. Naming the session spares a server for its discovery.
func pppoe(t *testing.T, p pair) { dial(t, p) }

func dial(t *testing.T, p pair) (ends []*lab.Process) {
	for i, h := range p {
		own, _ := addresses(i)
		peer, _ := addresses(1 - i)
		mac := labtest.Must(p[1-i].Netlink.LinkByName(lab.Eth))(t).Attrs().HardwareAddr
		ends = append(ends, labtest.Must(h.Start("pppd", strings.Fields(fmt.Sprintf(
			"plugin pppoe.so nic-eth0 rp_pppoe_sess 1:%v ifname %s %v:%v +ipv6 noauth nodetach lcp-restart 1", mac, upper, own, peer))...))(t))
	}
	for _, end := range ends {
		labtest.Check(t, end.Await("remote IP address"))
	}
	return ends
}

func shapeBothWays(t *testing.T, h *lab.Host, dev string) *lab.Daemon {
	return labtest.Daemon(t, h, "--dev", dev, "--direction", "both", "--rate", fmt.Sprintf("%.0fbit", fast))
}

func TestLinkOfEachKindIsShapedBothWays(t *testing.T) {
	for _, test := range []struct {
		name  string
		build func(*testing.T, pair)
		devs  []string // to shape, one after the other
	}{
		{"VLAN", vlan, []string{upper, lab.Eth}},
		{"active-backup bond", bond("active-backup"), []string{upper, lab.Eth}},
		{"LACP bond", bond("802.3ad"), []string{upper}},
		{"WireGuard", wireGuard, []string{upper, lab.Eth}},
		{"PPPoE", pppoe, []string{upper, lab.Eth}},
	} {
		t.Run(test.name, func(t *testing.T) {
			p := newPair(t)
			test.build(t, p)
			p.address(t)
			for _, dev := range test.devs {
				t.Run(dev, func(t *testing.T) {
					d := shapeBothWays(t, p[0], dev)
					for _, tcp := range p.transfers() {
						wantRate(t, tcp, fast)
					}
					labtest.Check(t, d.Stop())
					wantUnshaped(t, p.transfers()[0])
				})
			}
		})
	}
}

func TestLinkOfPPPIsShapedAgainAfterARedial(t *testing.T) {
	p := newPair(t)
	ends := dial(t, p)
	d := shapeBothWays(t, p[0], upper)
	for _, end := range ends {
		end.Kill()
	}
	labtest.Check(t, d.Await("shaping is off"))
	dial(t, p)
	p.address(t)
	labtest.Check(t, d.Await("shaping has resumed"))
	for _, tcp := range p.transfers() {
		wantRate(t, tcp, fast)
	}
}

func TestLinkOfABondIsShapedAcrossAFailover(t *testing.T) {
	p := newPair(t)
	bond("active-backup")(t, p)
	p.address(t)
	shapeBothWays(t, p[0], upper)
	labtest.Check(t, p[0].SetUp(lab.Eth, false))
	for _, tcp := range p.transfers() {
		wantRate(t, tcp, fast)
	}
}
