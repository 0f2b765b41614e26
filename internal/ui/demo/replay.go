package demo

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"sluice/internal/offline/sample"
	"sluice/policy"
	"sluice/shaper"
)

// replay shows the demo in virtual time, saying why it is not live.
func replay(ctx context.Context, out io.Writer, why string) error {
	return present(ctx, out, virtualNetwork{}, wording{
		opening: "The demo cannot run live here: " + why + ". So these are the same scenes replayed through the same engine, in virtual time.",
		bulk:    "a bulk stream (a replay cannot play TCP)",
		closing: "No packet was sent and nothing was changed.",
	})
}

// A virtualNetwork offers made-up packets to the engine, as sluice replay offers captured ones.
type virtualNetwork struct{}

// A flow is a steady run of packets.
type flow struct {
	length int
	gap    time.Duration
	timed  bool // its delay is the one to report
}

func flowAt(bitsPerSecond float64, timed bool) flow {
	return flow{packetLength, time.Duration(packetLength * 8 * float64(time.Second) / bitsPerSecond), timed}
}

func (virtualNetwork) stream(_ context.Context, s scene) (outcome, error) {
	return simulate(s, streamTime, flowAt(rateOffered, true))
}

func (virtualNetwork) call(_ context.Context, s scene) (outcome, error) {
	return simulate(s, callTime, flowAt(1.2*rateSet, false), flow{callLength, callGap, true})
}

func simulate(s scene, length time.Duration, flows ...flow) (outcome, error) {
	resolved, err := s.policy()
	if err != nil {
		return outcome{}, err
	}
	o, engine := outcome{scene: s, length: length}, shaper.New(resolved, shaper.Options{})
	due := make([]time.Duration, len(flows))
	for now := time.Duration(0); now != shaper.Never; {
		next := shaper.Never
		for i, f := range flows {
			if due[i] == now && now < length {
				frame := sample.UDP(fmt.Sprint("192.0.2.1:", 5000+i), "192.0.2.2:9").Packet(now, f.length)
				engine.Offer(now, &shaper.Packet{Data: frame.Data, Framing: shaper.Ethernet, ID: uint64(i)})
				due[i] += f.gap
			}
			if due[i] < length {
				next = min(next, due[i])
			}
		}
		p, wake := engine.Next(now)
		for ; p != nil; p, wake = engine.Next(now) {
			o.record(p, flows[p.ID].timed)
		}
		now = min(next, wake)
	}
	return o, nil
}

func (o *outcome) record(p *shaper.Packet, timed bool) {
	if p.Verdict == shaper.Dropped {
		o.dropped++
		return
	}
	o.addPacket(p.Departure, p.Cost, p.Verdict == shaper.Marked)
	if timed {
		o.addDelay(p.Arrival, p.Departure-p.Arrival)
	}
}

func (s scene) policy() (*policy.Policy, error) {
	var config policy.Config
	for args := s.args(); len(args) > 0; args = args[2:] {
		if err := config.Set(policy.Egress, strings.TrimPrefix(args[0], "--"), args[1]); err != nil {
			return nil, err
		}
	}
	return config.Resolve(policy.Egress, packetLength)
}
