package operations

import (
	"bufio"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"sluice/internal/daemon/api"
	"sluice/internal/lab"
	"sluice/internal/lab/labtest"
)

// fullPipe returns one that takes nothing more until it is read.
func fullPipe(t *testing.T) (reader, writer *os.File) {
	reader, writer, err := os.Pipe()
	labtest.Check(t, err)
	t.Cleanup(func() { _, _ = reader.Close(), writer.Close() })
	size := labtest.Must(unix.FcntlInt(writer.Fd(), unix.F_SETPIPE_SZ, 1))(t)
	labtest.Must(writer.WriteString(strings.Repeat("\n", size)))(t)
	return reader, writer
}

// sluiceInto starts a command in the router with both outputs in one file.
func (r *rig) sluiceInto(output *os.File, args ...string) *lab.Process {
	cmd := exec.Command(labtest.Binary(r.t), args...)
	cmd.Stdout, cmd.Stderr = output, output
	return labtest.Must(r.Router.StartCommand(cmd))(r.t)
}

func (r *rig) awaitShaping(dev string) {
	r.t.Helper()
	r.await(dev+" to be shaped", func() bool {
		text, err := r.Router.Run(labtest.Binary(r.t), "status", "--json", "--dev", dev)
		return err == nil && decode[api.Status](r.t, text).Shaping
	})
}

func TestAnOutputThatIsNotReadHoldsUpNothing(t *testing.T) {
	labtest.NeedPrograms(t, "ip")
	for _, state := range []string{"full", "closed"} {
		t.Run(state, func(t *testing.T) {
			r, dir := &rig{Row: labtest.Row(t), t: t, file: filepath.Join(t.TempDir(), "policy.toml")}, t.TempDir()
			reader, writer := fullPipe(t)
			if state == "closed" {
				labtest.Check(t, reader.Close())
			}
			r.write(midday() + "[egress]\nquota = '20kB/day'\nover_quota = 'drop'")
			daemon := r.sluiceInto(writer, "run", "--dev", "r*", "--config", r.file, "--state-dir", dir)
			r.awaitShaping(lab.ToServer)
			labtest.Must(r.Router.Run(labtest.Binary(t), "reload", "--dev", lab.ToServer))(t)
			receiver := r.receiver(80)
			r.send(receiver, 500, time.Millisecond)
			if arrived := len(receiver.Drain(100 * time.Millisecond)); arrived == 500 {
				t.Error("the quota did not act")
			}
			labtest.Must(r.Router.Run("sh", "-c", "ip link add r2 up type veth peer name p2 && ip link set p2 up"))(t)
			r.awaitShaping("r2")
			labtest.Check(t, daemon.Stop())
			saved := labtest.Must(filepath.Glob(filepath.Join(dir, lab.ToServer+"*.json")))(t)
			equal(t, "state files", len(saved), 1)

			failing := r.sluiceInto(writer, "run", "--dev", "none0", "--rate", "1mbit")
			summary := filepath.Join(dir, "summary")
			command := r.sluiceInto(writer, "exec", "--rate", "1mbit", "--summary", summary, "--", "sh", "-c", "exit 7")
			r.await("the commands to end", func() bool { return failing.Exited() && command.Exited() })
			equal(t, "status of a wrong start", failing.ExitCode(), 2)
			equal(t, "status of the exec", command.ExitCode(), 7)
			mentions(t, string(labtest.Must(os.ReadFile(summary))(t)), `"exit_status": 7`)
		})
	}
}

func TestTheLogArrivesOnceItIsRead(t *testing.T) {
	r := &rig{Row: labtest.Row(t), t: t}
	reader, writer := fullPipe(t)
	r.sluiceInto(writer, "run", "--dev", lab.ToServer, "--rate", "1mbit")
	r.awaitShaping(lab.ToServer)
	labtest.Must(r.Router.Run(labtest.Binary(t), "set", "--dev", lab.ToServer, "--rate", "2mbit"))(t)
	labtest.Check(t, reader.SetReadDeadline(time.Now().Add(patience)))
	for lines := bufio.NewScanner(reader); !strings.Contains(lines.Text(), "policy changed"); {
		if !lines.Scan() {
			t.Fatal("the change was not logged: ", lines.Err())
		}
	}
}

func TestNoControlCodeReachesTheTerminal(t *testing.T) {
	const codes = "\x1b[2J\u009b2J"
	r := start(t, "[[egress.class]]\nname = 'a'\nrate = '1mbit'\nmatch = { cgroup = \"\\u001b[2J\\u009b2J\" }", "--log-format", "json")
	failed := []*lab.Process{
		r.sluice("set", "--dev", lab.ToServer, "--config", "/"+codes),
		r.sluice("run", "--config", "/"+codes),
		r.sluice("exec", "--config", "/"+codes, "--", "true"),
	}
	texts := []string{r.Output()}
	for _, p := range failed {
		p.ExitCode()
		texts = append(texts, p.Log())
	}
	labtest.Check(t, r.Await("change refused"))
	for _, text := range append(texts, r.Log()) {
		if strings.ContainsAny(text, "\x1b\u009b") || !strings.Contains(text, `u009b2`) {
			t.Errorf("the codes are not spelt out in %q", text)
		}
	}
}

func TestAServiceManagerThatDoesNotListenHoldsUpNothing(t *testing.T) {
	r, address := &rig{Row: labtest.Row(t), t: t}, &net.UnixAddr{Name: filepath.Join(t.TempDir(), "notify")}
	manager := labtest.Must(net.ListenUnixgram("unixgram", address))(t)
	defer manager.Close()       //nolint:errcheck // never read
	for full := false; !full; { // a sender for each message, so that it is the receiver's queue that fills
		sender := labtest.Must(unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM, 0))(t)
		full = unix.Sendto(sender, []byte("x"), unix.MSG_DONTWAIT, &unix.SockaddrUnix{Name: address.Name}) != nil
		labtest.Check(t, unix.Close(sender))
	}
	daemon := labtest.Must(r.Router.Start("env", "NOTIFY_SOCKET="+address.Name, labtest.Binary(t), "run", "--dev", lab.ToServer, "--rate", "1mbit"))(t)
	labtest.Check(t, daemon.Await("msg=ready"))
	labtest.Check(t, daemon.Stop())
}
