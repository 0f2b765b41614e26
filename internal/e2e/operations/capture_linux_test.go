package operations

import (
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

// capture returns once the recording has begun.
func (r *rig) capture(flags ...string) *lab.Process {
	r.t.Helper()
	p := r.sluice(append([]string{"capture", "--dev", r.Dev}, flags...)...)
	labtest.Check(r.t, p.Await("recording on"))
	return p
}

func finish(t *testing.T, capture *lab.Process) {
	t.Helper()
	labtest.Check(t, capture.Stop())
	if strings.Contains(capture.Log(), "missing") {
		t.Fatal(capture.Log())
	}
}

// matches counts the packets of a file that tshark's filter takes.
func matches(t *testing.T, file, filter string) int64 {
	t.Helper()
	tshark := exec.Command("tshark", "-n", "-r", file, "-Y", filter, "-T", "fields", "-e", "frame.number",
		"-o", "ip.check_checksum:TRUE", "-o", "tcp.check_checksum:TRUE", "-o", "udp.check_checksum:TRUE")
	return int64(strings.Count(string(labtest.Must(tshark.Output())(t)), "\n"))
}

func TestACaptureHoldsWholeSegmentsWithGoodChecksums(t *testing.T) {
	labtest.NeedPrograms(t, "tshark")
	r := start(t, "", "--rate", "100mbit")
	file := filepath.Join(t.TempDir(), "all.pcapng")
	labtest.Check(t, os.WriteFile(file, nil, 0o644))
	finish(t, r.capture("-w", file)) // the next one replaces this
	labtest.Check(t, os.Chmod(file, 0o644))
	capture := r.capture("-w", file)
	labtest.Must(r.TCP().Send(t.Context(), 1<<20))(t)
	to := r.receiver(0)
	labtest.Must(lab.UDP{From: r.Client, To: to.Address, Length: length, Count: 40, Segments: 10}.Send(t.Context()))(t)
	r.send(to, 5, 0)
	r.await("the datagrams", func() bool { return to.Count() == 45 })
	counts := r.settled(0).Egress.Packets
	finish(t, capture)

	const good = "ip.len <= 1500 && ip.checksum.status == 1 && (tcp.checksum.status == 1 || udp.checksum.status == 1)"
	equal(t, "good packets", matches(t, file, good), counts.In-counts.Bypassed)
	equal(t, "its mode", labtest.Must(os.Stat(file))(t).Mode(), 0o600)
}

func TestACaptureOfOneClassGoesDownAPipe(t *testing.T) {
	labtest.NeedPrograms(t, "tshark")
	r := start(t, threeFates)
	fails(t, r.sluice("capture", "--dev", r.Dev, "--class", "nonesuch", "-w", "-"), 2, "nonesuch")
	capture, few := r.capture("--class", "marked", "-w", "-"), r.capture("-c", "7", "-w", "-")
	r.sendToEachFate()
	labtest.Check(t, capture.Signal(syscall.SIGINT))
	labtest.Check(t, capture.Wait())
	labtest.Check(t, few.Wait())

	file := filepath.Join(t.TempDir(), "piped")
	labtest.Check(t, os.WriteFile(file, []byte(capture.Output()), 0o600))
	equal(t, "packets of the class, as they were before marking", matches(t, file, "udp.dstport == 5002 && ip.dsfield.dscp == 0"), 50)
	mentions(t, capture.Log(), "50 packets recorded")
	mentions(t, few.Log(), "7 packets recorded")
	equal(t, "a warning", strings.Contains(capture.Log()+few.Log(), "ended early"), false)

	cut := r.capture("-w", "-")
	labtest.Check(t, r.Stop())
	labtest.Check(t, cut.Wait())
	mentions(t, cut.Log(), "the recording ended early")
}

func TestACaptureOfBothDirectionsIsReplayedAsBoth(t *testing.T) {
	labtest.NeedPrograms(t, "tshark")
	r := start(t, "[egress]\nrate = '100mbit'\n[ingress]\nrate = '100mbit'")
	file := filepath.Join(t.TempDir(), "both.pcapng.zst")
	capture := r.capture("--direction", "both", "--snaplen", "96", "-w", file)
	labtest.Must(r.TCP().Send(t.Context(), 1<<20))(t)
	time.Sleep(300 * time.Millisecond) // for the stream's last packets
	live := r.settled(0)
	finish(t, capture)

	replay := decode[struct{ Egress, Ingress lab.Totals }](t, labtest.Must(r.Router.Run(labtest.Binary(t), "replay", file, "--config", r.file, "--json"))(t))
	equal(t, "egress bytes", replay.Egress.Bytes.In, live.Egress.Bytes.In)
	equal(t, "ingress bytes", replay.Ingress.Bytes.In, live.Ingress.Bytes.In)
	equal(t, "frames over the snaplen", matches(t, file, "frame.cap_len > 96"), 0)
}

func TestReplayingACapturePredictsTheLiveRun(t *testing.T) {
	for name, policy := range map[string]string{
		"drop":          `rate = "20mbit"` + "\n" + `exceed = "drop"`,
		"mark and pace": `rate = "10mbit"` + "\n" + `exceed = "mark"` + "\n" + `pace = "20mbit"`,
		"fifo":          `rate = "20mbit"` + "\n" + `queue = "fifo"`,
		"fair queue":    `rate = "20mbit"`,
	} {
		t.Run(name, func(t *testing.T) {
			// No replay can foresee a stall of the whole machine.
			const tries = 5
			for range tries {
				live, predicted := liveAndPredicted(t, "[egress]\n"+policy)
				t.Logf("live %+v, predicted %+v", live, predicted)
				agree := func(got, want int64) bool { return near(float64(got), float64(want), 0.01) }
				// Too few drops would be no test.
				if live.Dropped >= 1000 && agree(predicted.Sent, live.Sent) && agree(predicted.Marked, live.Marked) && agree(predicted.Dropped, live.Dropped) {
					return
				}
			}
			t.Errorf("not within 1%% in any of %d tries", tries)
		})
	}
}

// liveAndPredicted overloads a policy with TCP and UDP, and replays the capture of that.
func liveAndPredicted(t *testing.T, policy string) (live, predicted lab.Counts) {
	const datagrams = 6000
	r := start(t, policy)
	defer r.Close()
	labtest.Favour(t, r.Daemon)
	file := filepath.Join(t.TempDir(), "live.pcap")
	capture := r.capture("-w", file)
	stream := labtest.Must(r.TCP().Start())(t)
	r.send(r.receiver(0), datagrams, lab.GapAt(32e6, length))
	labtest.Must(stream.Stop())(t)
	time.Sleep(300 * time.Millisecond) // for the stream's last packets
	r.settled(datagrams)
	live = labtest.Must(r.Status())(t).Egress.Packets
	finish(t, capture)

	replay := labtest.Must(r.Router.Run(labtest.Binary(t), "replay", file, "--config", r.file, "--json"))(t)
	return live, decode[lab.Totals](t, replay).Packets
}
