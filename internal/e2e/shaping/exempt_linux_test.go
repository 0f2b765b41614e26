package shaping

import (
	"fmt"
	"net/netip"
	"os"
	"testing"
	"time"

	"sluice/internal/lab"
	"sluice/internal/lab/labtest"
)

// exempting is a policy that drops all but the port, under a class of the name.
func exempting(name string, port int) string {
	return fmt.Sprintf(`
		dev = "right"
		[egress]
		rate = "1bit"
		start = "empty"
		exceed = "drop"
		overhead = "ethernet"
		[[egress.class]]
		name = %q
		match = [{ dport = %d }]
		exempt = true`, name, port)
}

func TestExemptPacketsStayInTheKernelAndAreCountedAcrossReloads(t *testing.T) {
	const datagrams, port, cost = 4000, 5001, 1000 + 38
	for _, address := range []netip.Addr{lab.Server4, lab.Server6} {
		row := warmRow(t)
		file := writeConfig(t, exempting("first", port))
		d := labtest.Daemon(t, row.Router, "--config", file)
		d.Dev = lab.ToServer
		receiver := labtest.Must(row.Server.Receive(address, port))(t)
		sent := make(chan error)
		go func() {
			udp := lab.UDP{From: row.Client, To: netip.AddrPortFrom(address, port), Length: 1000, Count: datagrams, Gap: 200 * time.Microsecond, Segments: 4}
			_, err := udp.Send(t.Context())
			sent <- err
		}()
		for i := range 20 {
			labtest.Check(t, os.WriteFile(file, []byte(exempting(fmt.Sprint("class", i/2), port)), 0o600))
			labtest.Must(d.Control("reload"))(t)
		}
		labtest.Check(t, <-sent)

		if got := len(receiver.Drain(100 * time.Millisecond)); got != datagrams {
			t.Errorf("%d of %d datagrams reached %v", got, datagrams, address)
		}
		if got := status(t, d).Egress; got.Packets.Sent != datagrams || got.Bytes.Sent != datagrams*cost || got.Bytes.In != got.Bytes.Sent+got.Bytes.Dropped {
			t.Errorf("%d datagrams of %d bytes to %v were counted as %+v", datagrams, cost, address, got)
		}
		if steered := labtest.Must(row.Router.Counters("sle-" + lab.ToServer))(t).RxPackets; steered > 50 {
			t.Errorf("%d packets passed through the daemon", steered)
		}
	}
}
