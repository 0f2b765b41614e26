package shaping

import (
	"fmt"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"sluice/internal/lab"
	"sluice/internal/lab/labtest"
)

func TestShapingOutlivesANetworkRestart(t *testing.T) {
	row := warmRow(t)
	d := onRouter(t, row, plain("--direction", "both")...)
	statusSays := func(words string) {
		t.Helper()
		eventually(t, "status says "+words, func() bool { return strings.Contains(labtest.Must(d.Control("status"))(t), words) })
	}

	labtest.Check(t, row.Router.SetUp(lab.ToServer, false))
	statusSays("right is down")
	labtest.Check(t, row.Router.SetUp(lab.ToServer, true))
	awaitShaping(t, row, d)

	labtest.Check(t, row.Router.DeleteLink(lab.ToServer))
	statusSays("right is gone")
	labtest.Check(t, row.ConnectServer())
	awaitShaping(t, row, d)

	for _, damage := range []string{"ip link del sle-right", "ip link set sle-right down", "tc qdisc del dev right clsact || true"} {
		sh(t, row.Router, "%s", damage)
		awaitShaping(t, row, d)
	}
	wantShaped(t, download(row))
	labtest.Check(t, d.Stop())
}

func TestTheDefaultBurstFollowsTheMTU(t *testing.T) {
	row := warmRow(t)
	// 100 ms at this rate is 1,250 bytes, so the burst is two packets of the MTU.
	onRouter(t, row, "--rate", "100kbit", "--exceed", "drop")
	labtest.Check(t, row.Router.SetMTU(lab.ToServer, 4000))
	labtest.Check(t, row.Server.SetMTU(lab.Eth, 4000))
	receiver := labtest.Must(row.Server.Receive(lab.Server4, 0))(t)
	eventually(t, "a packet larger than the first burst passes", func() bool {
		labtest.Must(lab.UDP{From: row.Router, To: receiver.Address, Length: 4000, Count: 1}.Send(t.Context()))(t)
		return receiver.Count() > 0
	})
}

func TestSSHLivesWhenAllElseIsDropped(t *testing.T) {
	row := warmRow(t)
	const onlySSH = `
		[%[1]s]
		rate = "8bit"
		start = "empty"
		exceed = "drop"
		[[%[1]s.class]]
		name = "ssh"
		match = [{ proto = "tcp", port = 22 }]
		exempt = true
	`
	labtest.Daemon(t, row.Router, "--config", writeConfig(t, `dev = "right"`+fmt.Sprintf(onlySSH, "egress")+fmt.Sprintf(onlySSH, "ingress")))
	for _, address := range []netip.Addr{lab.ServerGateway4, lab.ServerGateway6} {
		sh(t, row.Router, "ip neigh flush all")
		sh(t, row.Server, "ip neigh flush all")
		wantUnshaped(t, lab.TCP{From: row.Server, To: row.Router, Address: address, Port: 22})
		if replies := labtest.Must(row.Server.Ping(address, 1, time.Second, "-W", "0.2"))(t); len(replies) > 0 {
			t.Errorf("a ping to %v got through", address)
		}
	}
}

func TestReloadsKeepTheBacklogItsOrderAndTheBucket(t *testing.T) {
	const burstDatagrams, datagrams = 10, 400
	policy := func(rate string) []byte {
		return fmt.Appendf(nil, "dev = 'right'\n[egress]\nrate = '%s'\nburst = %d\nlimit = '1m'\nqueue = 'fifo'\n", rate, burstDatagrams*1000)
	}
	row := warmRow(t)
	file := writeConfig(t, string(policy("40kbit")))
	d := labtest.Daemon(t, row.Router, "--config", file)
	d.Dev = lab.ToServer
	began := time.Now()
	receiver := burstOf(t, row, datagrams, lab.Server4)

	for i := range 100 {
		rate := []string{"80kbit", "40kbit"}[i%2]
		if i == 50 {
			rate = "fast"
		}
		labtest.Check(t, os.WriteFile(file, policy(rate), 0o600))
		if _, err := d.Control("reload"); (err != nil) != (rate == "fast") || (err != nil && !strings.Contains(err.Error(), "fast")) {
			t.Fatalf("reloading with the rate %q: %v", rate, err)
		}
	}
	arrived := receiver.Count()
	if most := burstDatagrams + int(time.Since(began)/lab.GapAt(80e3, 1000)); arrived > most {
		t.Errorf("%d datagrams passed; one burst and the higher rate allow %d", arrived, most)
	}
	if packets := status(t, d).Egress.Packets; packets.In < datagrams || packets.Dropped > 0 {
		t.Errorf("the counters are %+v", packets)
	}

	labtest.Check(t, os.WriteFile(file, policy("100mbit"), 0o600))
	labtest.Check(t, d.Signal(syscall.SIGHUP))
	awaitAll(t, receiver, datagrams)
}
