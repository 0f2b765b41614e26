package command

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"sluice/internal/lab"
	"sluice/internal/lab/labtest"
)

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "client" {
		runClient(os.Args[1], os.Args[2:])
		return
	}
	labtest.Main(m)
}

// Ways to run a command, as the words that come before it.
var (
	root     = []string{}
	sudo     = []string{"env", "SUDO_UID=1234", "SUDO_GID=1235", "USER=root", "HOME=/root"}
	user     = []string{"setpriv", "--pdeathsig", "keep", "--reuid", "1234", "--regid", "1235", "--groups", "1236"}
	everyone = map[string][]string{"root": root, "sudo": sudo, "user": user}
)

// furnish gives a machine its own /run, /tmp and users, and a /dev/net/tun that anyone may open, as udev makes it.
const furnish = `mount -t tmpfs tmpfs /dev/net; mknod -m 666 /dev/net/tun c 10 200
	mount -t tmpfs -o mode=755 tmpfs /run; mkdir /run/bin; touch /run/bin/sluice /run/bin/client
	mount --bind "$1" /run/bin/sluice; mount --bind "$2" /run/bin/client
	printf 'root:x:0:0::/root:/bin/sh\nada:x:1234:1235::/home/ada:/bin/sh\n' >/run/bin/passwd; mount --bind /run/bin/passwd /etc/passwd
	printf 'root:x:0:\nada:x:1235:\nstaff:x:1236:ada\n' >/run/bin/group; mount --bind /run/bin/group /etc/group
	mount -t tmpfs tmpfs /tmp; echo furnished; exec sleep 600`

// machine is a host with files of its own. At the test's end it must be as it was.
type machine struct {
	*lab.Host
	t      *testing.T
	holder int // the pid that has its mounts
}

func newMachine(t *testing.T) machine {
	t.Helper()
	return furnished(t, labtest.Must(labtest.Lab(t).NewHost("machine"))(t))
}

func furnished(t *testing.T, host *lab.Host) machine {
	t.Helper()
	labtest.NeedPrograms(t, "unshare", "nsenter", "setpriv", "mount")
	holder := labtest.Must(host.Start("unshare", "--mount", "sh", "-ec", furnish, "sh", labtest.Binary(t), labtest.Must(os.Executable())(t)))(t)
	labtest.Check(t, holder.Await("furnished"))
	m := machine{host, t, holder.PID()}
	t.Cleanup(labtest.Unchanged(t, host))
	t.Cleanup(func() {
		if left := labtest.Must(filepath.Glob(m.path("/*/sluice-[0-9]*")))(t); len(left) > 0 {
			t.Errorf("left behind: %q", left)
		}
	})
	return m
}

// forEveryone runs a test on a new machine for each way to start an exec.
func forEveryone(t *testing.T, test func(t *testing.T, m machine, as []string)) {
	t.Parallel()
	for name, as := range everyone {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newMachine(t), as)
		})
	}
}

func (m machine) path(name string) string { return fmt.Sprintf("/proc/%d/root%s", m.holder, name) }

// command is a line of sh, run in /tmp.
func (m machine) command(as []string, line string) *exec.Cmd {
	cmd := exec.Command("nsenter", slices.Concat([]string{"--mount", "--target", fmt.Sprint(m.holder), "env", "-C", "/tmp", "-u", "SLUICE_RUNTIME_DIR"},
		as, []string{"sh", "-c", line})...)
	cmd.Env = []string{"PATH=/run/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
	return cmd
}

// start replaces the shell, so that the process is the line's own.
func (m machine) start(as []string, line string) *lab.Process {
	m.t.Helper()
	return labtest.Must(m.StartCommand(m.command(as, "exec "+line)))(m.t)
}

// run returns the output of a line that must succeed.
func (m machine) run(as []string, line string) string {
	m.t.Helper()
	p := labtest.Must(m.StartCommand(m.command(as, line)))(m.t)
	labtest.Check(m.t, p.Wait())
	return strings.TrimSpace(p.Output())
}

// fails checks a line's exit status, and what it says.
func (m machine) fails(as []string, line string, status int, says string) {
	m.t.Helper()
	if p := m.start(as, line); p.ExitCode() != status || !strings.Contains(p.Log(), says) {
		m.t.Errorf("%s: want status %d and %q, got %d: %s", line, status, says, p.ExitCode(), p.Log())
	}
}

type summary struct {
	Name            string
	ExitStatus      int `json:"exit_status"`
	Egress, Ingress lab.Totals
}

func (m machine) summary(name string) (s summary) {
	m.t.Helper()
	labtest.Check(m.t, json.Unmarshal(labtest.Must(os.ReadFile(m.path("/tmp/"+name)))(m.t), &s))
	return s
}

func (m machine) eventually(what string, condition func() bool) {
	m.t.Helper()
	if !lab.Eventually(20*time.Second, condition) {
		m.t.Fatal("waited in vain until " + what)
	}
}

// isRunning counts a zombie as ended.
func isRunning(pid string) bool {
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	return err == nil && !strings.Contains(string(stat), ") Z ")
}
