package tun

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"sluice/internal/lab"
	"sluice/internal/lab/labtest"
	"sluice/internal/packet"
	"sluice/tun/internal/netdev"
	"sluice/tun/internal/tuntest"
)

// contexts returns those of the packets with the echo port at either end that the relay carries during f.
func (r *relay) contexts(t *testing.T, f func()) [2][]Context {
	t.Helper()
	var mu sync.Mutex
	var seen [2][]Context
	observe := func(d Direction, frame []byte, c Context) {
		var h packet.Header
		if h.Parse(frame, r.Port(d).Framing(), 0); h.HasPorts && (h.SrcPort == echoPort || h.DstPort == echoPort) {
			mu.Lock()
			defer mu.Unlock()
			seen[d] = append(seen[d], c)
		}
	}
	r.observe.Store(&observe)
	f()
	r.observe.Store(nil)
	mu.Lock()
	defer mu.Unlock()
	if len(seen[Egress]) == 0 || len(seen[Ingress]) == 0 {
		t.Fatalf("%d packets of port %d went out and %d came in", len(seen[Egress]), echoPort, len(seen[Ingress]))
	}
	return seen
}

const echoPort = 7007

// serveEcho answers datagrams until the test ends.
func (h host) serveEcho() {
	var server *net.UDPConn
	h.must(func() (err error) { server, err = net.ListenUDP("udp", &net.UDPAddr{Port: echoPort}); return err })
	h.t.Cleanup(func() { _ = server.Close() })
	go func() {
		for buffer := make([]byte, 4000); ; {
			n, from, err := server.ReadFromUDP(buffer)
			if err != nil {
				return
			}
			_, _ = server.WriteToUDP(buffer[:n], from)
		}
	}()
}

// echo sends one datagram to an echo server, awaits the answer, and returns its own address.
func (h host) echo(to netip.Addr) netip.AddrPort {
	h.t.Helper()
	client := labtest.Must(h.Dial("udp", netip.AddrPortFrom(to, echoPort).String()))(h.t)
	defer func() { _ = client.Close() }()
	labtest.Check(h.t, client.SetDeadline(time.Now().Add(patience)))
	labtest.Must(client.Write([]byte("x")))(h.t)
	labtest.Must(client.Read(make([]byte, 1)))(h.t)
	return client.LocalAddr().(*net.UDPAddr).AddrPort()
}

func (h host) nft(rules string) {
	labtest.NeedPrograms(h.t, "nft")
	h.sh("nft -f - <<'END'\n%s\nEND", rules)
}

func TestMarkAndPriorityComeBackAsTheyLeft(t *testing.T) {
	t.Parallel()
	a, b := newHosts(t)
	a.wire("port0", b, "eth0")
	b.address("eth0", 2)
	b.serveEcho()
	// The link beneath a macvlan can mark what that then receives.
	a.sh("ip link add link port0 name eth0 type macvlan; echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore")
	a.address("eth0", 1)
	a.nft(`table netdev n { chain inward { type filter hook ingress device port0 priority 0; meta mark set 0x20 meta priority set "2:5"; }; }`)
	a.nft(`table inet t {
			chain outward { type filter hook output priority 0; udp dport 7007 meta mark set 0x10 meta priority set "1:6"; }
			chain inward { type filter hook input priority 0; udp sport 7007 meta mark 0x20 meta priority "2:5" counter; }
		}`)
	a.sh("tc qdisc add dev eth0 root handle 1: htb; tc class add dev eth0 parent 1: classid 1:6 htb rate 1gbit quantum 1500")
	r := startRelay(t, a.mustAttach("eth0", both, netdev.HookBest))

	seen := r.contexts(t, func() { a.echo(b4); a.echo(b6) })
	index := uint32(labtest.Must(a.Netlink.LinkByName("eth0"))(t).Attrs().Index)
	for d, want := range []Context{Egress: {Mark: 0x10, Priority: 0x10006}, Ingress: {Mark: 0x20, Priority: 0x20005}} {
		if got := seen[d][0]; got.Mark != want.Mark || got.Priority != want.Priority || got.Interface != index || got.Has(packet.Owned|packet.Tracked) {
			t.Errorf("%v: the context is %+v", Direction(d), got)
		}
	}
	if shown := a.sh("tc -s class show dev eth0"); !strings.Contains(shown, " 2 pkt") {
		t.Errorf("the qdisc did not classify two packets by their priority:\n%s", shown)
	}
	if shown := a.sh("nft list chain inet t inward"); !strings.Contains(shown, "packets 2 ") {
		t.Errorf("the firewall did not see two marked packets:\n%s", shown)
	}
	if warnings := r.Warnings(); warnings != nil {
		t.Errorf("warnings: %q", warnings)
	}
}

func TestAMarkReachesTheRoutingOfATunnel(t *testing.T) {
	t.Parallel()
	a, b := newHosts(t)
	tunnel(a, b, "vx0")
	b.serveEcho()
	a.nft(`table inet t { chain outward { type filter hook output priority 0; udp dport 7007 meta mark set 0x10; udp dport 4789 meta mark 0x10 counter; }; }`)
	r := startRelay(t, a.mustAttach("vx0", both, netdev.HookBest))
	r.contexts(t, func() { a.echo(b4) })
	if shown := a.sh("nft list chain inet t outward"); !strings.Contains(shown, "packets 1 ") {
		t.Errorf("the outer packet did not have the mark:\n%s", shown)
	}
}

func (r *relay) gather(want Extras) error {
	return errors.Join(r.Port(Egress).Gather(want), r.Port(Ingress).Gather(want))
}

// newCgroup makes a cgroup with one below it, and returns the lower's folder and its path from the root.
func newCgroup(t *testing.T) (folder *os.File, path string) {
	labtest.NeedPrograms(t, "findmnt")
	root, _ := exec.Command("findmnt", "-fnt", "cgroup2", "-o", "TARGET").Output()
	if len(root) == 0 {
		labtest.Missing(t, "cgroup v2")
	}
	above := labtest.Must(os.MkdirTemp(strings.TrimSpace(string(root)), "sluice-test-"))(t)
	t.Cleanup(func() { labtest.Check(t, os.Remove(above)) })
	below := filepath.Join(above, "below")
	labtest.Check(t, os.Mkdir(below, 0o700))
	t.Cleanup(func() { labtest.Check(t, os.Remove(below)) })
	folder = labtest.Must(os.Open(below))(t)
	t.Cleanup(func() { _ = folder.Close() })
	return folder, "/" + filepath.Base(above) + "/below/"
}

func TestTheOwnerIsKnownInBothDirectionsWhileItIsAskedFor(t *testing.T) {
	t.Parallel()
	a, b := newWiredHosts(t)
	b.serveEcho()
	server := labtest.Must(b.Listen("tcp", fmt.Sprint(":", echoPort)))(t)
	defer func() { _ = server.Close() }()
	folder, cgroup := newCgroup(t)
	r := startRelay(t, a.mustAttach("eth0", both, netdev.HookBest))

	const user = 54321
	talk := func(script string, to netip.Addr) [2][]Context {
		return r.contexts(t, func() {
			client := exec.Command("bash", "--norc", "-ec", fmt.Sprintf(script, to, echoPort))
			client.Dir, client.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user}, UseCgroupFD: true, CgroupFD: int(folder.Fd())}
			a.must(client.Run)
		})
	}
	const udp, tcp = "exec 3<>/dev/udp/%v/%d; echo >&3; read -t 20 <&3", "exec 3<>/dev/tcp/%v/%d"
	const fragments = "exec 3<>/dev/udp/%v/%d; printf %%3000s >&3; read -n 1 -t 20 <&3"

	labtest.Check(t, r.gather(Extras{User: true, Cgroup: true}))
	for _, script := range []string{udp, fragments, tcp} {
		for _, to := range []netip.Addr{b4, b6} {
			for d, seen := range talk(script, to) {
				// The end of the connection before may come first.
				if !slices.ContainsFunc(seen, func(c Context) bool { return c.UID == user && c.Cgroup == cgroup }) {
					t.Errorf("%q to %v: %v had %+v; want the user %d in the cgroup %s", script, to, Direction(d), seen, user, cgroup)
				}
			}
		}
	}
	labtest.Check(t, r.gather(Extras{}))
	for _, seen := range talk(udp, b4) {
		// The end of the connection before may have been steered already.
		if seen[len(seen)-1].Has(packet.Owned) {
			t.Errorf("the owner is still gathered: %+v", seen)
		}
	}
}

// newRow returns a lab's client, router and server.
func newRow(t *testing.T) (client, router, server host) {
	row := labtest.Row(t)
	return host{row.Client, t}, host{row.Router, t}, host{row.Server, t}
}

func (h host) addresses(dev string) (all []netip.Addr) {
	for _, address := range labtest.Must(h.Netlink.AddrList(labtest.Must(h.Netlink.LinkByName(dev))(h.t), unix.AF_UNSPEC))(h.t) {
		if addr, _ := netip.AddrFromSlice(address.IP); addr.IsGlobalUnicast() {
			all = append(all, addr.Unmap())
		}
	}
	return all
}

func TestForwardedPacketsHaveNoOwner(t *testing.T) {
	t.Parallel()
	client, router, server := newRow(t)
	server.serveEcho()
	router.serveEcho() // on every address, and so found for the server's packets too
	r := startRelay(t, router.mustAttach(lab.ToClient, both, netdev.HookBest))
	labtest.Check(t, r.gather(Extras{User: true}))
	for owner, targets := range map[bool][]netip.Addr{false: server.addresses("eth0"), true: router.addresses(lab.ToClient)} {
		for _, to := range targets {
			if seen := r.contexts(t, func() { client.echo(to) }); seen[Egress][0].Has(packet.Owned) != owner || seen[Ingress][0].Has(packet.Owned) != owner {
				t.Errorf("to %v: the contexts are %+v, want an owner: %t", to, seen, owner)
			}
		}
	}
}

func TestTheHostBehindNATAndItsCtmarkAreKnownInBothDirections(t *testing.T) {
	t.Parallel()
	client, router, server := newRow(t)
	server.serveEcho()
	router.nft(fmt.Sprintf(`table inet t { chain post { type nat hook postrouting priority 100; oifname %q ct mark set 0x42 masquerade random; }; }`, lab.ToServer))
	r := startRelay(t, router.mustAttach(lab.ToServer, both, netdev.HookBest))
	labtest.Check(t, r.gather(Extras{NAT: true, Ctmark: true}))

	targets := server.addresses("eth0")
	if len(targets) != 2 {
		t.Fatalf("the server has the addresses %v", targets)
	}
	for _, to := range targets {
		var inside netip.AddrPort
		for d, seen := range r.contexts(t, func() { inside = client.echo(to) }) {
			if c := seen[0]; !c.Has(packet.Tracked) || c.Inside != inside || c.Ctmark != 0x42 {
				t.Errorf("to %v: %v had %+v, want %v and 0x42", to, Direction(d), c, inside)
			}
		}

		pings := make(chan netip.Addr, 100)
		observe := func(_ Direction, _ []byte, c Context) {
			if c.Has(packet.Tracked) && !c.Has(packet.Opening) {
				pings <- c.Inside.Addr()
			}
		}
		r.observe.Store(&observe)
		labtest.Must(client.Ping(to, 1, time.Second))(t)
		if len(pings) != 2 || <-pings != inside.Addr() || <-pings != inside.Addr() {
			t.Errorf("a ping to %v and its answer were not both traced to %v", to, inside.Addr())
		}
	}
	labtest.Check(t, r.gather(Extras{}))
	if seen := r.contexts(t, func() { client.echo(targets[0]) }); seen[Egress][0].Has(packet.Tracked) {
		t.Errorf("connections are still looked up: %+v", seen)
	}
}

func TestAFloodOfNewFlowsAllocatesNothing(t *testing.T) {
	a, b := newWiredHosts(t)
	port := a.mustAttach("eth0", Options{Ingress: true}, netdev.HookBest).Port(Ingress)
	labtest.Check(t, port.Gather(Extras{NAT: true}))
	frame, buffer, c, sender := tuntest.Datagram(b6, a6, 0, 10), make([]byte, MaxFrame), new(Context), b.tap("eth0", 0)
	const portAt = 14 + 40
	if allocations := testing.AllocsPerRun(200, func() {
		port.Beat()
		frame[portAt]++
		_, _ = unix.Write(sender.fd, frame)
		if read := port.Read(buffer, c); read == nil || port.Write(read, c) != nil {
			t.Error("the frame did not cross")
		}
	}); allocations != 0 {
		t.Errorf("%v allocations for each packet", allocations)
	}
}

func TestAnExtraThatCannotBeGatheredIsRefusedByItsKey(t *testing.T) {
	t.Parallel()
	a, b := newHosts(t)
	link := a.mustPair(PairOptions{Name: "test0", Addrs: []AddrPair{{prefix("203.0.113.1/32"), prefix("203.0.113.2/32")}}, Netns: b.Path()})
	for key, want := range map[string]Extras{"user": {User: true}, "cgroup": {Cgroup: true}, "ctmark": {Ctmark: true}, "nat": {NAT: true}} {
		tuntest.WantRefusal(t, link.Port(Egress).Gather(want), errors.ErrUnsupported, key+": ")
	}
}
