package operations

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"sluice/internal/lab"
	"sluice/internal/lab/labtest"
)

const twoWays = `
[egress]
rate = "8mbit"
burst = 40000
exceed = "mark"
[[egress.class]]
name = "voice"
match = [{ dscp = "EF" }]
rate = "25%"
[ingress]
rate = "80mbit"
`

func TestSetChangesOnlyWhatItNames(t *testing.T) {
	r := start(t, twoWays)
	r.send(r.receiver(0), 20, 0)
	r.settled(20)

	mentions(t, r.control("set", "--rate", "16mbit"), "mark")
	s := r.status()
	equal(t, "rate", s.Egress.Rate.BitsPerSecond, 16e6)
	equal(t, "burst", *s.Egress.Burst, 40000)
	equal(t, "a share of the rate", s.Egress.Classes[0].Rate.BitsPerSecond, 4e6)
	equal(t, "ingress", s.Ingress.Rate.BitsPerSecond, 80e6)
	equal(t, "the count so far", s.Egress.Packets.Sent, 20)

	r.control("set", "--direction", "ingress", "--rate", "160mbit")
	r.control("set", "--burst", "default")
	s = r.status()
	equal(t, "rate", s.Egress.Rate.BitsPerSecond, 16e6)
	equal(t, "the default burst for marking", *s.Egress.Burst, 200_000)
	equal(t, "ingress", s.Ingress.Rate.BitsPerSecond, 160e6)
	equal(t, "its default burst", *s.Ingress.Burst, 100_000)

	r.control("reload")
	equal(t, "the file's rate", r.status().Egress.Rate.BitsPerSecond, 8e6)
}

func TestARefusedChangeChangesNothing(t *testing.T) {
	r := start(t, twoWays)
	fails(t, r.sluice("set", "--dev", r.Dev, "--rate", "5mbps"), 2, "5mbit", "the old policy stays")
	fails(t, r.sluice("set", "--dev", r.Dev, "--rate", "1mbit", "--burst", "100"), 2, "burst", "the old policy stays")
	// The first direction's change is good, and must not be made either.
	r.write(strings.NewReplacer("8mbit", "9mbit", `"80mbit"`, `"fast"`).Replace(twoWays))
	fails(t, r.sluice("reload", "--dev", r.Dev), 2, "policy.toml:11", "the old policy stays")
	labtest.Check(t, os.Remove(r.file))
	fails(t, r.sluice("reload", "--dev", r.Dev), 2, "policy.toml", "the old policy stays")

	r.control("set", "--limit", "1m") // would bring out anything that a refusal had left behind
	s := r.status()
	equal(t, "rate", s.Egress.Rate.BitsPerSecond, 8e6)
	equal(t, "burst", *s.Egress.Burst, 40000)
	equal(t, "changes made and refused", [2]int64{s.Changes, s.RefusedChanges}, [2]int64{1, 4})
}

func TestSIGHUPReadsTheFileAgainAndLogsTheOutcome(t *testing.T) {
	r := start(t, twoWays, "--log-format", "json")
	r.write(strings.Replace(twoWays, "8mbit", "9mbit", 1))
	labtest.Check(t, r.Signal(syscall.SIGHUP))
	labtest.Check(t, r.Await("policy changed"))
	r.write("[egress]\nrat = 1")
	labtest.Check(t, r.Signal(syscall.SIGHUP))
	labtest.Check(t, r.Await("change refused"))

	equal(t, "rate", r.status().Egress.Rate.BitsPerSecond, 9e6)
	for line := range strings.Lines(r.Log()) {
		equal(t, "each line's dev", decode[struct{ Dev string }](t, line).Dev, r.Dev)
	}
}

func TestOnlyRootCanUseTheSocket(t *testing.T) {
	r := start(t, "", "--rate", "1mbit")
	asNobody := func(args ...string) *lab.Process {
		cmd := exec.Command(labtest.Binary(t), args...)
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		return labtest.Must(r.Router.StartCommand(cmd))(t)
	}
	fails(t, asNobody("status"), 1, "only root")
	fails(t, asNobody("set", "--dev", r.Dev, "--rate", "9mbit"), 1, "only root")

	// The daemon checks for itself, should someone loosen the modes.
	labtest.Check(t, errors.Join(os.Chmod(r.socket(), 0o666), os.Chmod(filepath.Dir(r.socket()), 0o755)))
	fails(t, asNobody("set", "--dev", r.Dev, "--rate", "9mbit"), 1, "no answer")
	equal(t, "rate", r.status().Egress.Rate.BitsPerSecond, 1e6)
}

func TestStuckClientsStallNothing(t *testing.T) {
	r := start(t, "", "--rate", "400mbit", "--metrics", metrics)
	stick := func(conn net.Conn, request string) {
		t.Cleanup(func() { _ = conn.Close() })
		labtest.Must(conn.Write([]byte(request)))(t)
	}
	for _, request := range []string{
		"", "GET /api/v1/sta", "PATCH /api/v1/interfaces/right/egress HTTP/1.1\r\nHost: sluice\r\nContent-Length: 99\r\n\r\n{",
		strings.Repeat("GET /api/v1/status HTTP/1.1\r\nHost: sluice\r\n\r\n", 1000), // and reads no answer
	} {
		stick(labtest.Must(net.Dial("unix", r.socket()))(t), request)
	}
	for _, request := range []string{"", "GET /metr", strings.Repeat("GET /metrics HTTP/1.1\r\nHost: sluice\r\n\r\n", 1000)} {
		stick(labtest.Must(r.Router.Dial("tcp", metrics))(t), request)
	}
	capture := r.capture("-w", filepath.Join(t.TempDir(), "stuck.pcap"))
	labtest.Check(t, capture.Signal(syscall.SIGSTOP))

	// A stalled loop would lose its lease, and packets would pass uncounted.
	const size = 40 << 20
	labtest.Must(r.TCP().Send(t.Context(), size))(t)
	r.control("set", "--rate", "300mbit")
	if s := r.status(); !s.Shaping || s.Egress.Bytes.Sent < size {
		t.Errorf("shaping is %v, and %d bytes of %d went through the shaper", s.Shaping, s.Egress.Bytes.Sent, size)
	}
	mentions(t, r.get(metrics+"/metrics"), `sluice_shaping{dev="right"} 1`)

	began := time.Now()
	labtest.Check(t, r.Stop())
	if took := time.Since(began); took > 5*time.Second {
		t.Errorf("stopping took %v", took)
	}
}

func TestATimedChangeEndsThoughTheMTUHasOutgrownThePolicy(t *testing.T) {
	r := start(t, "[egress]\nrate = '1mbit'\nburst = 2000")
	r.control("set", "--rate", "drop", "--for", "2s")
	labtest.Check(t, r.Router.SetMTU(lab.ToServer, 9000))
	r.await("the block to end", func() bool { s := r.status(); return s.MTU == 9000 && !s.Egress.Blocked && len(s.Overrides) == 0 })
}
