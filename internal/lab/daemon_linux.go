package lab

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
)

// BinaryVariable names a sluice command for Build to return, on a machine that has no compiler.
const BinaryVariable = "SLUICE_TEST_BINARY"

// Build compiles the sluice command into a folder and returns its path. It works anywhere inside the module.
func Build(dir string) (string, error) {
	if built := os.Getenv(BinaryVariable); built != "" {
		return built, nil
	}
	binary := filepath.Join(dir, "sluice")
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-o", binary, "sluice/cmd/sluice").CombinedOutput(); err != nil {
		return "", fmt.Errorf("build sluice: %w\n%s", err, output)
	}
	return binary, nil
}

// A Daemon is a running sluice run.
type Daemon struct {
	*Process
	Dev string // taken from --dev or --tun; set it if only a file names the interface

	host   *Host
	binary string
}

// readyLine matches the word alone: a refusal may well say "already".
var readyLine = regexp.MustCompile(`\bready\b`)

// StartDaemon starts sluice run with the given flags and waits until it is shaping.
func (h *Host) StartDaemon(binary string, flags ...string) (*Daemon, error) {
	p, err := h.Start(binary, append([]string{"run"}, flags...)...)
	if err != nil {
		return nil, err
	}
	ready := func() bool { return readyLine.MatchString(p.Log()) }
	Eventually(patience, func() bool { return ready() || p.Exited() })
	if !ready() {
		p.Kill()
		return nil, fmt.Errorf("the daemon did not start: %w", p.Wait())
	}
	d := &Daemon{Process: p, host: h, binary: binary}
	if i := slices.IndexFunc(flags, func(flag string) bool { return flag == "--dev" || flag == "--tun" }); i >= 0 {
		d.Dev = flags[i+1]
	}
	return d, nil
}

// Control runs a subcommand, such as set or reload, against the daemon.
func (d *Daemon) Control(subcommand string, flags ...string) (string, error) {
	return d.host.Run(d.binary, append([]string{subcommand, "--dev", d.Dev}, flags...)...)
}

// Counts are packets or bytes by their fate.
type Counts struct{ In, Sent, Marked, Dropped, Bypassed, Queued int64 }

// Totals are the counts of one direction.
type Totals struct{ Packets, Bytes Counts }

// Status is the core of sluice status --json. JSON holds all of it.
type Status struct {
	Egress, Ingress Totals
	JSON            []byte `json:"-"`
}

// Status asks the daemon for its counters.
func (d *Daemon) Status() (Status, error) {
	output, err := d.Control("status", "--json")
	if err != nil {
		return Status{}, err
	}
	status := Status{JSON: []byte(output)}
	err = json.Unmarshal(status.JSON, &status)
	return status, err
}
