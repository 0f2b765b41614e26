package shaper

import (
	"encoding/binary"
	"slices"
	"testing"
	"time"

	"sluice/internal/packet"
)

// ack returns a pure TCP ACK to port 1.
func ack(number uint32) []byte {
	frame := spec{length: 40, port: 1}.frame()
	ip := frame[packet.VirtioBytes:]
	ip[9], ip[32], ip[33] = packet.ProtoTCP, 5<<4, 0x10
	binary.BigEndian.PutUint32(ip[28:], number)
	return frame
}

func TestAckFilterLeavesTheLinkToDataAndKeepsTheLastAck(t *testing.T) {
	for filter, wantMbit := range map[bool]float64{false: 1, true: 1.9} {
		r := newRig(t, `rate = "2mbit", ack_filter = %v`, filter)
		const acks = 12_000 // those of a download at 100 Mbit/s
		for i := range uint32(acks) {
			if i%20 == 0 {
				r.offer(time.Duration(i)*250*time.Microsecond, spec{length: 1500, port: 2})
			}
			r.offerFrame(time.Duration(i)*250*time.Microsecond, ack(i*2896))
		}
		within(t, "the upload", r.mbit(time.Second, onPort(2)), wantMbit, 0.04)
		if fates := r.finish(); fates[len(fates)-1].verdict != Sent || (r.Stats(r.time)[0].Drops(RedundantAck) > 0) != filter {
			t.Errorf("filter %v: the last was %+v", filter, fates[len(fates)-1])
		}
	}
}

func TestChargedDropsSlowTheRestButNeverStopIt(t *testing.T) {
	for _, keys := range []string{`rate = "9mbit"`, `pace = "9mbit"`, `rate = "9mbit", queue = "fifo"`, `rate = "9mbit", class = [{ name = "a" }]`} {
		for offered, want := range map[float64]float64{8: 8, 90: 6} {
			r := newRig(t, `charge_drops = true, %s`, keys)
			r.load(3*time.Second, source{spec{length: 1000}, offered})
			within(t, keys, r.mbit(time.Second, anyPacket), want, 0.02)
			r.finish()
		}
	}
}

func TestRTTSetsWhenCoDelFirstDrops(t *testing.T) {
	// At twice the rate, waits pass the target after twice that, and must then stay there for an interval.
	for rtt, want := range map[string]time.Duration{"internet": 110 * ms, "Regional": 33 * ms, "satellite": 1100 * ms, "200ms": 220 * ms} {
		r := newRig(t, `pace = "100mbit", limit = "10s", rtt = %q`, rtt)
		r.load(2*want, source{spec{length: 1000}, 200})
		first := r.fates[slices.IndexFunc(r.fates, func(f fate) bool { return f.reason == AQM })]
		within(t, rtt, float64(first.departure), float64(want), 0.01)
	}
}

func TestMPUIsTheLeastCost(t *testing.T) {
	r := newRig(t, `rate = "1mbit", overhead = "ethernet", mpu = 100`)
	r.offer(0, spec{length: 40})
	r.offer(0, spec{length: 100})
	if fates := r.finish(); fates[0].cost != 100 || fates[1].cost != 138 {
		t.Errorf("%+v", fates)
	}
}

func TestFlowsInsideATunnelAreToldApart(t *testing.T) {
	tunnelled := func(s spec) []byte {
		const ipInIP, headerBytes = 4, 20
		outer := spec{length: s.length + headerBytes}.frame()
		outer[packet.VirtioBytes+9] = ipInIP
		copy(outer[packet.VirtioBytes+headerBytes:], s.frame()[packet.VirtioBytes:])
		return outer
	}
	r := newRig(t, `rate = "10mbit"`)
	for i := range time.Duration(4000) {
		r.offerFrame(i*ms/2, tunnelled(spec{length: 1230, port: 1}))
		if i%40 == 0 {
			r.offerFrame(r.time, tunnelled(spec{length: 100, port: 2}))
		}
	}
	for _, f := range r.finish() {
		if f.cost == 120 && (f.verdict != Sent || f.departure-f.arrival > 2*ms) {
			t.Fatalf("%+v", f)
		}
	}
}
