package operations

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"sluice/internal/daemon/api"
	"sluice/internal/lab"
	"sluice/internal/lab/labtest"
)

// Its buckets gain under a token in a test's time, so each class's counts are known exactly.
const threeFates = `
[[egress.class]]
name = "policed"
match = [{ dport = 5001 }]
rate = "1bit"
burst = 10500
exceed = "drop"

[[egress.class]]
name = "marked"
match = [{ dport = 5002 }]
rate = "1bit"
burst = 20000
exceed = "mark"

[[egress.class]]
name = "held"
match = [{ dport = 5003 }]
rate = "1bit"
burst = 5000
queue = "fifo"
limit = 15000
`

func (r *rig) sendToEachFate() (receivers []*lab.Receiver) {
	for port := uint16(5001); port <= 5003; port++ {
		receivers = append(receivers, r.receiver(port))
		r.send(receivers[len(receivers)-1], 50, 100*time.Microsecond)
	}
	r.await("150 packets", func() bool { return r.status().Egress.Bytes.In == 150*length })
	return receivers
}

func TestStatusCountsKnownTraffic(t *testing.T) {
	r := start(t, threeFates)
	r.sendToEachFate()
	egress := r.status().Egress
	policed, marked, held := egress.Classes[0], egress.Classes[1], egress.Classes[2]
	equal(t, "policed", policed.Packets, api.Counts{In: 50, Sent: 10, Dropped: 40})
	equal(t, "its drops", policed.Drops, api.Drops{Profile: 40})
	equal(t, "its tokens", near(float64(*policed.Tokens), 500, 0.01), true)
	equal(t, "marked", marked.Packets, api.Counts{In: 50, Sent: 20, Marked: 30})
	equal(t, "held", held.Packets, api.Counts{In: 50, Sent: 5, Queued: 15, Dropped: 30})
	equal(t, "its drops", held.Drops, api.Drops{Full: 30})
	equal(t, "bytes", egress.Bytes, api.Counts{In: 150_000, Sent: 35_000, Marked: 30_000, Dropped: 70_000, Queued: 15_000})
	mentions(t, r.control("status"), "right: shaping", "egress 35 30 0 70 40 30 0 0", "├ policed 10 0 0 40 40 0 0 0", "14.6KiB")
}

func TestStatusMeasuresRatesAndDelay(t *testing.T) {
	r := start(t, "", "--pace", "4mbit", "--queue", "fifo", "--limit", "100ms")
	labtest.Favour(t, r.Daemon)
	flood := lab.UDP{From: r.Client, To: r.receiver(0).Address, Length: length, Duration: patience, Gap: lab.GapAt(8e6, length)}
	go flood.Send(t.Context()) //nolint:errcheck // the figures tell if it failed
	r.await("a second with 8 Mbit/s offered, 4 achieved and a full queue", func() bool {
		e := r.status().Egress
		return near(e.Offered.BitsPerSecond, 8e6, 0.05) && near(e.Achieved.BitsPerSecond, 4e6, 0.05) && near(e.Achieved.PacketsPerSecond, 500, 0.05) &&
			e.Delay != nil && near(e.Delay.Median.Seconds(), 0.1, 0.1) && e.Delay.P99 >= e.Delay.Median
	})
}

func TestStatusCountsWhatTheKernelDropped(t *testing.T) {
	const count = 6000 // more than the device's ring holds
	r := start(t, "", "--rate", "10gbit", "--fast-path", "off")
	to := labtest.Must(r.Server.Sink(lab.Server4))(t)
	before := labtest.Must(r.Router.Counters(lab.ToServer))(t).TxPackets
	labtest.Check(t, r.Signal(syscall.SIGSTOP))
	labtest.Must(lab.UDP{From: r.Client, To: to, Length: 100, Count: count}.Send(t.Context()))(t)
	labtest.Check(t, r.Signal(syscall.SIGCONT))
	r.await("every packet to be passed on or counted as lost", func() bool {
		lost := r.status().Egress.KernelDrops
		return lost > 0 && labtest.Must(r.Router.Counters(lab.ToServer))(t).TxPackets-before+lost >= count
	})
	if e := r.status().Egress; e.Bytes.In/100+int64(e.KernelDrops) > count {
		t.Errorf("%d were read and %d lost, of only %d", e.Bytes.In/100, e.KernelDrops, count)
	}
}

func TestStatusSaysWhenShapingIsOff(t *testing.T) {
	r := start(t, "", "--rate", "1mbit")
	labtest.Check(t, r.Signal(syscall.SIGSTOP))
	mentions(t, r.control("status"), "right: state unknown: the daemon does not answer")
	labtest.Check(t, r.Signal(syscall.SIGCONT))

	labtest.Check(t, r.Router.DeleteLink(lab.ToServer))
	r.await("the daemon to notice", func() bool { return !r.status().Shaping })
	r.await("its reason", func() bool { return r.status().Reason == "right is gone; shaping resumes when it returns" })
	mentions(t, r.control("status"), "right: shaping is off: right is gone")

	r.Kill()
	fails(t, r.sluice("status", "--dev", lab.ToServer), 1, "shaping is off: no daemon runs on right")
	equal(t, "the page", labtest.Must(r.Router.Run(labtest.Binary(t), "status"))(t), "shaping is off: no daemon is running\n")
	equal(t, "the JSON", labtest.Must(r.Router.Run(labtest.Binary(t), "status", "--json"))(t), "[]\n")
}

func TestEqualNamesInTwoNamespacesDoNotCollide(t *testing.T) {
	r := start(t, "", "--rate", "3mbit")
	client := labtest.Daemon(t, r.Client, "--dev", lab.Eth, "--rate", "1mbit")
	labtest.Daemon(t, r.Server, "--dev", lab.Eth, "--rate", "2mbit")
	labtest.Must(client.Control("set", "--rate", "4mbit"))(t)

	all := decode[[]api.Status](t, labtest.Must(r.Router.Run(labtest.Binary(t), "status", "--json"))(t))
	if len(all) != 3 || all[0].Dev != lab.Eth || all[1].Dev != lab.Eth || all[0].Netns >= all[1].Netns {
		t.Fatalf("want two of eth0 in the order of their namespaces, then right; got %+v", all)
	}
	own := slices.IndexFunc(all, func(s api.Status) bool { return s.PID == client.PID() })
	equal(t, "the client's rate", all[own].Egress.Rate.BitsPerSecond, 4e6)
	equal(t, "the server's rate", all[1-own].Egress.Rate.BitsPerSecond, 2e6)
	fails(t, r.sluice("status", "--dev", lab.Eth), 1, "in this network namespace")
}

func TestADryRunCountsButTouchesNothing(t *testing.T) {
	r := start(t, threeFates, "--dry-run")
	for _, receiver := range r.sendToEachFate() {
		// Shaped, the last of "held" would wait for hours.
		r.await("all 50", func() bool { return receiver.Count() == 50 })
		for i, datagram := range receiver.Datagrams() {
			equal(t, "sequence", datagram.Sequence, i)
			equal(t, "DSCP", datagram.DSCP, 0)
		}
	}
	s := r.status()
	equal(t, "bytes", s.Egress.Bytes, api.Counts{In: 150_000, Sent: 35_000, Marked: 30_000, Dropped: 70_000, Queued: 15_000})
	equal(t, "dry_run and not shaping", s.DryRun && !s.Shaping, true)
	mentions(t, r.control("status"), "shaping is off: this is a dry run")
}
