package tun

import (
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"sluice/internal/lab/labtest"
	"sluice/tun/internal/netdev"
	"sluice/tun/internal/tuntest"
)

// roleVariable makes the test binary play a small program instead, for the
// tests that need a process to kill, to trace or to deprive.
const roleVariable = "TUN_TEST_ROLE"

func TestMain(m *testing.M) {
	role := os.Getenv(roleVariable)
	if role == "" {
		m.Run()
	} else if err := play(role, os.Args[len(os.Args)-1]); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

// strace follows only the main thread, so a role stays on it.
func init() {
	if os.Getenv(roleVariable) != "" {
		runtime.LockOSThread()
	}
}

func play(role, argument string) error {
	var link *Link
	var err error
	switch role {
	case "probe":
		for _, finding := range Probe() {
			fmt.Printf("%s: %v\n", finding.Name, finding.Err)
		}
		return nil
	case "pair":
		link, err = Pair(PairOptions{Name: "pair0", Addrs: []AddrPair{{prefix("192.0.2.1/32"), prefix("192.0.2.2/32")}}, Netns: argument, Offload: true})
	default:
		link, err = attach("eth0", both, hooks[argument])
	}
	if err != nil {
		return err
	}
	fmt.Println("ready")
	for role == "hold" { // beats but never reads, so nothing passes until it dies
		link.Port(Egress).Beat()
		link.Port(Ingress).Beat()
		time.Sleep(10 * time.Millisecond)
	}
	return link.Close()
}

// self returns a shell command that runs the test binary in a role, under a wrapper such as setpriv.
func self(wrapper, role, argument string) string {
	return fmt.Sprintf("exec env %s=%s %s '%s' %s", roleVariable, role, wrapper, os.Args[0], argument)
}

func (h host) output(script string) string {
	out, _ := h.Run("sh", "-ec", script) // the tests judge by what it says
	return out
}

func TestAKilledProcessCutsNothingOffAndItsSuccessorTidies(t *testing.T) {
	t.Parallel()
	for name, place := range hooks {
		for _, setUp := range []string{"true", "tc qdisc add dev eth0 clsact"} {
			a, b := newWiredHosts(t)
			a.sh("%s", setUp)
			unchanged := a.unchanged()
			a.mustExchange(b) // so that ARP is done
			victim := labtest.Must(a.Start("sh", "-c", self("", "hold", name)))(t)
			labtest.Check(t, victim.Await("ready"))
			eventually(t, "the process takes the packets", func() bool { return a.exchange(b) != nil })
			victim.Kill()
			time.Sleep(100 * time.Millisecond) // the kernel empties a jump table in the background
			a.mustExchange(b)

			r := startRelay(t, a.mustAttach("eth0", Options{Egress: true}, place))
			if out, _ := r.seen(func() { a.mustExchange(b) }); !aboutOnce(out) {
				t.Errorf("%s: the successor saw %d of %d packets", name, out, exchanges)
			}
			r.stop()
			unchanged()
		}
	}
}

// Every step of a set-up is one of these system calls. strace fails the first,
// then the second, and so on, until the set-up gets through untouched. It takes every core, and so runs alone.
func TestASetUpThatFailsAtAnyStepLeavesNothing(t *testing.T) {
	labtest.NeedPrograms(t, "strace")
	// A try mostly waits for the kernel, so many run at once, each on hosts of its own. t.Parallel would allow only one for each core.
	const triesAtOnce = 4
	var all sync.WaitGroup
	for _, call := range []string{"bpf", "ioctl", "sendto"} {
		for _, method := range []string{"best", "filter", "pair"} {
			if call == "bpf" && method == "pair" {
				continue
			}
			all.Go(func() {
				var tries sync.WaitGroup
				var step, failures atomic.Int64
				for i := range triesAtOnce {
					tries.Go(func() {
						t.Run(fmt.Sprint(call, " ", method, " ", i), func(t *testing.T) { failures.Add(failSteps(t, call, method, &step)) })
					})
				}
				if tries.Wait(); failures.Load() < 5 {
					t.Errorf("%s %s: only %d steps were made to fail", call, method, failures.Load())
				}
			})
		}
	}
	all.Wait()
}

// failSteps takes the next step until one is past the end, and returns how many of them made the set-up fail.
func failSteps(t *testing.T, call, method string, last *atomic.Int64) (failures int64) {
	a, b := newWiredHosts(t)
	role, argument := "attach", method
	if method == "pair" {
		role, argument = method, b.Path()
	}
	state := func() (s string) { // a whole snapshot at every step would be slow
		for _, h := range []host{a, b} {
			for _, qdisc := range labtest.Must(h.Netlink.QdiscList(nil))(t) {
				s += fmt.Sprintln(h.Name, qdisc.Attrs().LinkIndex, qdisc.Type())
			}
			s += fmt.Sprintln(len(labtest.Must(h.Netlink.LinkList())(t)), "links")
		}
		return s
	}
	for before, trace := state(), t.TempDir()+"/trace"; ; {
		step := last.Add(1)
		strace := fmt.Sprintf("strace -o %s -e trace=write,%s -e inject=%[2]s:error=ENOMEM:when=%d", trace, call, step)
		said := a.output(self(strace, role, argument))
		calls, _ := os.ReadFile(trace)
		if setUp, _, _ := strings.Cut(string(calls), `"ready`); !strings.Contains(setUp, "INJECTED") {
			return failures
		}
		if !strings.HasPrefix(said, "ready") {
			failures++
		}
		if strings.Count(said, "\n") != 1 {
			t.Errorf("step %d: want one line, got %q", step, said)
		}
		if after := state(); after != before {
			t.Fatalf("step %d (%s) changed\n%s\nto\n%s", step, said, before, after)
		}
	}
}

func withOnly(capabilities string) string {
	return "setpriv --inh-caps=-all --bounding-set=-all" + capabilities
}

func TestPrivileges(t *testing.T) {
	t.Parallel()
	labtest.NeedPrograms(t, "setpriv", "unshare")
	const noDriver = `unshare -m sh -c 'mount -t tmpfs none /dev/net && exec "$0" "$@"'`
	a, b := newWiredHosts(t)
	unchanged := a.unchanged()
	for script, says := range map[string]string{
		self(withOnly(",+net_admin,+bpf"), "attach", "best"):                            "ready",
		self(withOnly(",+net_admin,+bpf"), "attach", "filter"):                          "ready",
		self(withOnly(",+net_admin,+sys_admin"), "pair", "/proc/self/fd/3 3<"+b.Path()): "ready",
		self(withOnly(""), "attach", "best"):                                            "run as root",
		self(withOnly(",+net_admin"), "attach", "best"):                                 "the kernel refused eBPF",
		self(noDriver, "attach", "best"):                                                "/dev/net/tun is missing",
		self("", "probe", ""):                                                           "privileges: <nil>\ntun: <nil>\noffload: <nil>\nebpf: <nil>\nsteering: <nil>\n",
		self(withOnly(",+net_admin,+bpf"), "probe", ""):                                 "steering: <nil>\nuser: <nil>\ncgroup: <nil>\nctmark: <nil>\nnat: <nil>\nfast_path: <nil>\n",
		self(withOnly(",+net_admin"), "probe", ""):                                      "offload: <nil>\nebpf: the kernel refused",
		self(withOnly(""), "probe", ""):                                                 "privileges: not permitted",
		self(noDriver, "probe", ""):                                                     "privileges: <nil>\ntun: /dev/net/tun is missing",
	} {
		if said := a.output(script); !strings.Contains(said, says) {
			t.Errorf("%s\nsaid %q, want %q", script, said, says)
		}
	}
	unchanged()
}

func TestPairWorksInAUserNamespace(t *testing.T) {
	t.Parallel()
	labtest.NeedPrograms(t, "unshare")
	a, _ := newHosts(t)
	if _, err := a.Run("unshare", "-Urn", "true"); err != nil {
		t.Skip("user namespaces are not allowed")
	}
	// The outer namespace is the peer, kept open as descriptor 3.
	const wrapper = `unshare -Urn sh -c 'exec unshare -n "$0" "$@" 3</proc/self/ns/net'`
	if said := a.output(self(wrapper, "pair", "/proc/self/fd/3")); said != "ready\n" {
		t.Errorf("it said %q", said)
	}
}

func TestAttachRefusals(t *testing.T) {
	t.Parallel()
	a, b := newWiredHosts(t)
	a.wire("a-very-long-nam", b, "eth1")
	a.sh("ip link property add dev eth0 altname uplink; ip link add ext0 type vxlan external dstport 4789")
	a.sh("ip link add br0 type bridge; ip tuntap add sli-br0 mode tap")
	a.mustAttach("eth0", Options{Egress: true}, netdev.HookBest)
	a.mustAttach("a-very-long-nam", both, netdev.HookBest)
	unchanged := a.unchanged()
	for _, test := range []struct {
		dev  string
		opts Options
		kind error
		says string
	}{
		{"eth9", both, fs.ErrInvalid, `no such interface "eth9"`},
		{strings.Repeat("x", 200), both, fs.ErrInvalid, "no such interface"},
		{"", both, fs.ErrInvalid, "no such interface"},
		{"br0", Options{}, fs.ErrInvalid, "no direction"},
		{"lo", both, fs.ErrInvalid, "--tun"},
		{"ext0", both, fs.ErrInvalid, "beneath it"},
		{"br0", both, fs.ErrExist, "sli-br0, which is needed to shape br0, is taken"},
		{"eth0", Options{Egress: true}, fs.ErrExist, "already running on eth0"},
		{"eth0", Options{Ingress: true}, fs.ErrExist, "already running on eth0"},
		{"uplink", both, fs.ErrExist, "already running on eth0"},
		{"a-very-long-nam", both, fs.ErrExist, "already running"},
	} {
		_, err := a.attach(test.dev, test.opts, netdev.HookBest)
		tuntest.WantRefusal(t, err, test.kind, test.says)
	}
	unchanged()
}

// It counts the whole process's descriptors, and so runs alone.
func TestStartsAndStopsLeakNothing(t *testing.T) {
	a, b := newWiredHosts(t)
	descriptors := func() int {
		open, err := os.ReadDir("/proc/self/fd")
		if err != nil {
			t.Fatal(err)
		}
		return len(open)
	}
	unchanged, open := a.unchanged(), descriptors()
	for range 3 {
		for _, link := range []func() *Link{
			func() *Link { return a.mustAttach("eth0", both, netdev.HookBest) },
			func() *Link { return a.mustAttach("eth0", both, netdev.HookFilter) },
			func() *Link { return a.mustPair(pairTo(b)) },
		} {
			r := startRelay(t, link())
			r.stop()
			r.Port(Egress).Beat() // harmless
		}
		a.sh("ip link add sli-eth0 type bridge")
		_, err := a.attach("eth0", both, netdev.HookBest)
		tuntest.WantRefusal(t, err, fs.ErrExist, "is taken")
		a.sh("ip link del sli-eth0")
	}
	if now := descriptors(); now > open {
		t.Errorf("%d descriptors grew to %d", open, now)
	}
	unchanged()
}
