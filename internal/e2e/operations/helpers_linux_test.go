package operations

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sluice/internal/daemon/api"
	"sluice/internal/lab"
	"sluice/internal/lab/labtest"
)

func TestMain(m *testing.M) { labtest.Main(m) }

const (
	length   = 1000 // of each datagram
	patience = 15 * time.Second
	metrics  = "127.0.0.1:9469" // inside the router
)

// rig is a daemon on a router's way to the server.
type rig struct {
	*lab.Row
	*lab.Daemon
	t    *testing.T
	file string
}

// start runs a daemon with a policy file, unless the policy is empty. Its hosts have no
// IPv6, whose own chatter would upset exact counts.
func start(t *testing.T, policy string, flags ...string) *rig {
	t.Helper()
	r := &rig{Row: labtest.Row(t), t: t, file: filepath.Join(t.TempDir(), "policy.toml")}
	for _, host := range []*lab.Host{r.Router, r.Server} {
		labtest.Check(t, host.Sysctl("net/ipv6/conf/all/disable_ipv6", "1"))
	}
	r.send(r.receiver(9), 1, 0) // so that no later packet waits for ARP
	if policy != "" {
		r.write(policy)
		flags = append(flags, "--config", r.file)
	}
	r.Daemon = labtest.Daemon(t, r.Router, append(flags, "--dev", lab.ToServer)...)
	return r
}

func (r *rig) write(policy string) { labtest.Check(r.t, os.WriteFile(r.file, []byte(policy), 0o600)) }

func (r *rig) receiver(port uint16) *lab.Receiver {
	return labtest.Must(r.Server.Receive(lab.Server4, port))(r.t)
}

// send returns once at least one datagram has arrived.
func (r *rig) send(to *lab.Receiver, count int, gap time.Duration) {
	r.t.Helper()
	labtest.Must(lab.UDP{From: r.Client, To: to.Address, Length: length, Count: count, Gap: gap}.Send(r.t.Context()))(r.t)
	r.await("a datagram", func() bool { return to.Count() > 0 })
}

func (r *rig) await(what string, condition func() bool) {
	r.t.Helper()
	if !lab.Eventually(patience, condition) {
		r.t.Fatalf("waited in vain for %s", what)
	}
}

// sluice starts a command in the router.
func (r *rig) sluice(args ...string) *lab.Process {
	r.t.Helper()
	return labtest.Must(r.Router.Start(labtest.Binary(r.t), args...))(r.t)
}

func (r *rig) control(subcommand string, flags ...string) string {
	r.t.Helper()
	return labtest.Must(r.Control(subcommand, flags...))(r.t)
}

func (r *rig) status() api.Status {
	r.t.Helper()
	return decode[api.Status](r.t, r.control("status", "--json"))
}

// settled returns the status once so many IP packets have come and gone.
func (r *rig) settled(packets int64) (s api.Status) {
	r.t.Helper()
	r.await("the queue to empty", func() bool {
		s = r.status()
		return s.Egress.Packets.Sent+s.Egress.Packets.Marked+s.Egress.Packets.Dropped >= packets && s.Egress.Packets.Queued == 0
	})
	return s
}

func (r *rig) socket() string {
	return labtest.Must(filepath.Glob(filepath.Join(labtest.Must(r.RuntimeDir())(r.t), "*.sock")))(r.t)[0]
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	labtest.Check(t, json.Unmarshal([]byte(text), &value))
	return value
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func near(got, want, fraction float64) bool { return math.Abs(got-want) <= fraction*want }

// mentions ignores how the text is spaced and wrapped.
func mentions(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), want) {
			t.Errorf("%q is not in:\n%s", want, text)
		}
	}
}

func fails(t *testing.T, p *lab.Process, exitCode int, wants ...string) {
	t.Helper()
	equal(t, "exit status", p.ExitCode(), exitCode)
	mentions(t, p.Log(), wants...)
}
