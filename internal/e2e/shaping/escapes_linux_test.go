package shaping

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"sluice/internal/lab"
	"sluice/internal/lab/labtest"
)

// A sender outside can make every packet the first of a connection, which conntrack has not seen yet.
func TestPacketsThatOpenConnectionsThroughNATPayTheirHostsQuota(t *testing.T) {
	const datagrams, quotaDatagrams = 600, 20
	for name, portOf := range map[string]func(i int) uint16{
		"one port":      func(int) uint16 { return 5000 },
		"each its port": func(i int) uint16 { return uint16(5000 + i) },
	} {
		for _, payloadBytes := range []int{1000, 2000} {
			t.Run(fmt.Sprint(name, ", ", payloadBytes), func(t *testing.T) {
				t.Parallel()
				row := natRow(t)
				receiver := labtest.Must(row.Client.Receive(lab.Client4, 7000))(t)
				defer receiver.Close()
				sh(t, row.Router, `nft 'table ip t { chain inward { type nat hook prerouting priority -100; udp dport 5000-5999 dnat to %v; }; }'`, receiver.Address)
				daemon := onRouter(t, row, "--state-dir", t.TempDir(), "--config", writeConfig(t, fmt.Sprintf(
					"nat = true\n[ingress]\nrate = '1gbit'\n[[ingress.class]]\nname = 'kid'\nmatch = [{ dst = '%v' }]\nquota = '%dB/day'\nover_quota = 'drop'", lab.Client4, quotaDatagrams*payloadBytes)))
				send := func(from, to int) {
					labtest.Check(t, row.Server.Do(func() error {
						for i := from; i < to; i++ {
							conn, err := net.DialUDP("udp4", &net.UDPAddr{Port: 20000 + i}, net.UDPAddrFromAddrPort(netip.AddrPortFrom(lab.ServerGateway4, portOf(i))))
							if err != nil {
								return err
							}
							_, _ = conn.Write(make([]byte, payloadBytes))
							_ = conn.Close()
						}
						return nil
					}))
				}
				send(0, 3*quotaDatagrams)
				eventually(t, "the quota is used up", func() bool { return fullStatus(t, daemon).Ingress.Classes[0].Quota.UsedUp })
				before := len(receiver.Drain(100 * time.Millisecond))
				send(3*quotaDatagrams, datagrams)
				if after := len(receiver.Drain(200 * time.Millisecond)); after-before > 8 { // so many new ports tell that all lead there
					t.Errorf("%d datagrams passed the used-up quota", after-before)
				}
				if answers := labtest.Must(row.Server.Ping(lab.ServerGateway4, 1, time.Second))(t); len(answers) != 1 {
					t.Error("the router itself is cut off too")
				}
			})
		}
	}
}

func TestAPingLikeAProbeIsNotExempt(t *testing.T) {
	row := warmRow(t)
	daemon := onRouter(t, row, "--direction", "both", "--rate", "20mbit", "--min-rate", "1mbit", "--loss", "100%",
		"--reflector", lab.Server4.String(), "--reflector", lab.Server6.String())
	eventually(t, "the probes are answered", func() bool {
		r := fullStatus(t, daemon).Probes.Reflectors
		return r[0].State == "ok" && r[1].State == "ok"
	})
	for _, h := range []*lab.Host{row.Router, row.Client} {
		if answers := labtest.Must(h.Ping(lab.Server4, 1, time.Second, "-s", "12", "-W", "0.3"))(t); len(answers) > 0 {
			t.Error("a ping of a probe's length was answered")
		}
	}
}

func TestALongDelayEndsWithNoPacketOutOfOrder(t *testing.T) {
	for name, end := range map[string]func(*lab.Daemon) error{
		"by set":    func(d *lab.Daemon) error { _, err := d.Control("set", "--delay", "default"); return err },
		"by a stop": (*lab.Daemon).Stop,
	} {
		t.Run(name, func(t *testing.T) {
			row := warmRow(t)
			daemon := onRouter(t, row, "--rate", "100mbit", "--delay", "10s")
			labtest.Favour(t, daemon)
			receiver := labtest.Must(row.Server.Receive(lab.Server4, 0))(t)
			defer receiver.Close()
			sent := make(chan int)
			go func() {
				count, _ := lab.UDP{From: row.Client, To: receiver.Address, Length: 100, Gap: 50 * time.Microsecond, Count: 50_000}.Send(t.Context())
				sent <- count
			}()
			eventually(t, "many wait", func() bool { return status(t, daemon).Egress.Packets.In > 20_000 })
			labtest.Check(t, end(daemon))
			count := <-sent
			got := receiver.Drain(300 * time.Millisecond)
			if inOrder := slices.IsSortedFunc(got, func(a, b lab.Datagram) int { return a.Sequence - b.Sequence }); !inOrder || len(got) < count/2 {
				t.Errorf("%d of %d arrived; in order: %t", len(got), count, inOrder)
			}
		})
	}
}
