package operations

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"sluice/internal/lab"
	"sluice/internal/lab/labtest"
)

// midday is a zone in which no test meets a renewal.
func midday() string { return fmt.Sprintf("timezone = 'Etc/GMT%+d'\n", time.Now().UTC().Hour()-12) }

func (r *rig) restart() {
	r.Daemon = labtest.Daemon(r.t, r.Router, "--config", r.file, "--dev", lab.ToServer)
}

func TestAQuotaCutsOffAndOutlivesTheDaemon(t *testing.T) {
	dir := t.TempDir()
	r := start(t, midday()+fmt.Sprintf(`state_dir = %q
[[egress.class]]
name = "ssh"
match = [{ dport = 22 }]
exempt = true
[[egress.class]]
name = "guests"
quota = "200kB/day"
over_quota = "drop"
`, dir))
	used := func() int64 { return r.status().Egress.Classes[1].Quota.UsedBytes }
	guest, ssh := r.receiver(80), r.receiver(22)
	r.send(guest, 600, time.Millisecond)
	arrived := guest.Drain(200 * time.Millisecond)
	if len(arrived) < 200 || len(arrived) == 600 {
		t.Fatalf("%d datagrams arrived", len(arrived))
	}
	t.Logf("at one datagram in each millisecond, %d arrived after the quota's end", len(arrived)-200)
	r.send(ssh, 5, 0)
	equal(t, "used", used(), int64(len(arrived))*length)
	equal(t, "dropped", r.status().Egress.Drops.Quota, int64(600-len(arrived)))
	mentions(t, r.control("status"), "guests cut off quota", "200 kB", "used up")

	r.control("reload")
	labtest.Check(t, r.Stop())
	r.restart()
	labtest.Must(lab.UDP{From: r.Client, To: guest.Address, Length: length, Count: 10}.Send(t.Context()))(t)
	equal(t, "dropped after a restart", r.settled(10).Egress.Drops.Quota, 10)

	fails(t, r.sluice("set", "--dev", lab.ToServer, "--class", "ssh", "--reset-quota"), 2, `"guests"`)
	mentions(t, r.control("set", "--class", "guests", "--reset-quota"), "renewed")
	r.send(r.receiver(81), 7, 0)
	file := labtest.Must(filepath.Glob(filepath.Join(dir, "*.json")))(t)[0]
	r.await("the state to be saved", func() bool {
		return decode[struct {
			Quotas map[string]struct{ Bytes int }
		}](t, string(labtest.Must(os.ReadFile(file))(t))).Quotas["egress/guests"].Bytes == 7*length
	})
	r.Kill()
	r.restart()
	equal(t, "used after a kill", used(), 7*length)

	labtest.Check(t, r.Stop())
	labtest.Check(t, os.WriteFile(file, []byte("{"), 0o600))
	r.restart()
	mentions(t, r.control("status"), "right: shaping", "is damaged")
	equal(t, "used after damage", used(), 7*length)
}

func TestAnAddressOverItsQuotaSlowsRealTCP(t *testing.T) {
	r := start(t, midday()+"[egress]\nrate = '40mbit'\neach = 'src'\nquota = '1MB/day'\nover_quota = '2mbit'", "--state-dir", t.TempDir())
	stream := labtest.Must(r.TCP().Start())(t)
	r.await("the quota's end", func() bool { return r.status().Egress.Quota.Each.UsedUp == 1 })
	time.Sleep(300 * time.Millisecond) // for what was queued at the old rate
	began, before := time.Now(), r.status().Egress.Bytes.Sent
	time.Sleep(time.Second)
	if bits := float64(r.status().Egress.Bytes.Sent-before) * 8 / time.Since(began).Seconds(); bits > 2.2e6 || bits == 0 {
		t.Errorf("it sends %.0f bit/s", bits)
	}
	labtest.Must(stream.Stop())(t)
	mentions(t, r.control("status"), lab.Client4.String())
}

func TestAScheduleChangesTheRateAndLosesNothing(t *testing.T) {
	r := start(t, "egress.rate = '1mbit'")
	from := time.Now().UTC().Add(2 * time.Second)
	r.write(fmt.Sprintf("timezone = 'UTC'\n[egress]\nrate = '80kbit'\nqueue = 'fifo'\nlimit = '1m'\n[[egress.schedule]]\nwhen = '%s-%s'\nrate = '8mbit'",
		from.Format(time.TimeOnly), from.Add(time.Hour).Format(time.TimeOnly)))
	r.control("reload")
	to := r.receiver(80)
	r.send(to, 300, time.Millisecond) // half a minute's worth at the written rate
	s := r.settled(300)
	equal(t, "set by", s.Egress.RateSetBy, "schedule")
	equal(t, "arrived", len(to.Drain(100*time.Millisecond)), 300)
}

func TestAQuotaCountsAndSlowsWhatStaysInTheKernel(t *testing.T) {
	r := start(t, midday(), "--quota", "30MB/day", "--over-quota", "4mbit", "--state-dir", t.TempDir())
	stream := labtest.Must(r.TCP().Start())(t)
	r.await("the quota's end", func() bool { return r.status().Egress.RateSetBy == "quota" })
	began, before := time.Now(), r.status().Egress.Bytes.Sent
	time.Sleep(time.Second)
	if bits := float64(r.status().Egress.Bytes.Sent-before) * 8 / time.Since(began).Seconds(); bits > 4.4e6 {
		t.Errorf("it sends %.0f bit/s", bits)
	}
	labtest.Must(stream.Stop())(t)
	r.await("all that was sent to be counted", func() bool {
		e := r.status().Egress
		return e.Quota.UsedBytes == e.Bytes.Sent && e.FastPathPackets > 0
	})
}
