package operations

import (
	"encoding/binary"
	"fmt"
	"testing"

	"sluice/internal/lab"
	"sluice/internal/lab/labtest"
)

func TestChangesOfTreeAndQueueLoseAndReorderNothing(t *testing.T) {
	const (
		changes, perChange = 24, 10
		// Too slow to send anything, so that every change meets the whole backlog.
		root  = "[egress]\nrate = '8bit'\nstart = 'empty'\nlimit = '2m'\n"
		class = "[[egress.class]]\nname = 'c'\nmatch = [{ dport = %d }]\nlimit = '2m'\n"
	)
	policies := []string{root, root + fmt.Sprintf(class, 5001), root + "queue = 'fifo'", root + fmt.Sprintf(class, 5002) + "queue = 'fifo'"}
	r := start(t, root)
	receivers := []*lab.Receiver{r.receiver(5001), r.receiver(5002)}
	var flows []func([]byte) (int, error)
	for _, to := range receivers {
		conn := labtest.Must(r.Client.Dial("udp", to.Address.String()))(t)
		t.Cleanup(func() { _ = conn.Close() })
		flows = append(flows, conn.Write)
	}

	for change := range changes {
		for i := range perChange {
			for _, write := range flows {
				labtest.Must(write(binary.BigEndian.AppendUint64(nil, uint64(change*perChange+i))))(t)
			}
		}
		r.write(policies[(change+1)%len(policies)])
		r.control("reload")
	}
	const total = 2 * changes * perChange
	r.await("the whole backlog", func() bool { return r.status().Egress.Packets.Queued == total })

	r.control("set", "--rate", "1gbit", "--queue", "fifo")
	for _, to := range receivers {
		r.await("every datagram", func() bool { return to.Count() == changes*perChange })
		for i, datagram := range to.Datagrams() {
			if datagram.Sequence != i {
				t.Fatalf("datagram %d arrived in place %d", datagram.Sequence, i)
			}
		}
	}
	equal(t, "packets sent", r.status().Egress.Packets.Sent, total)
}

func TestAnMTUThatOutgrowsTheBurstStopsNothing(t *testing.T) {
	r := start(t, "", "--rate", "1mbit", "--burst", "3000")
	labtest.Check(t, r.Server.SetMTU(lab.Eth, 9000))
	labtest.Check(t, r.Router.SetMTU(lab.ToServer, 9000))
	r.await("the new MTU", func() bool { return r.status().MTU == 9000 })
	labtest.Check(t, r.Await("level=WARN"))

	to := r.receiver(0)
	labtest.Must(lab.UDP{From: r.Router, To: to.Address, Length: 9000, Count: 1}.Send(t.Context()))(t)
	r.await("a packet larger than the burst", func() bool { return to.Count() == 1 })
	s := r.status()
	equal(t, "shaping", s.Shaping, true)
	equal(t, "bytes sent", s.Egress.Bytes.Sent, 9000)
}
