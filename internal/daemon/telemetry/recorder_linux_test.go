package telemetry

import (
	"testing"
	"time"

	"sluice/internal/daemon/device/devicetest"
	"sluice/internal/lab/labtest"
	"sluice/internal/packet"
	"sluice/policy"
	"sluice/shaper"
)

func TestRecordingAPacketAllocatesNothing(t *testing.T) {
	config := labtest.Must(policy.Parse("test", []byte("egress.rate = '1gbit'")))(t)
	engine := shaper.New(labtest.Must(config.Resolve(policy.Egress, 1500))(t), shaper.Options{})
	r := &recorder{window: new(window)}
	r.UsePlan(engine.Plan())
	r.swap(&window{busiest: busiest{new(tally)}})
	engine.Offer(0, &shaper.Packet{Data: devicetest.Datagram(5060), Framing: packet.IP})
	p, _ := engine.Next(0)
	allocations := testing.AllocsPerRun(50, func() { r.Left(time.Millisecond, p) })
	if _, flows := r.window.busiest[0].list(engine.Plan(), time.Second); allocations != 0 || len(flows) != 1 || flows[0].BitsPerSecond != 51*8000 {
		t.Errorf("%v allocations for each packet of %+v", allocations, flows)
	}
}
