package metrics

import "sluice/internal/daemon/control"

var (
	adaptiveRate   = define("adaptive_bytes_per_second", "A rate that follows the link, and its bounds.", "direction", "kind")
	adaptiveState  = define("adaptive_state", "Why a rate that follows the link is what it is; always 1.", "direction", "state")
	roundTrip      = define("round_trip_seconds", "The round trip to the reflectors, as measured and without a queue.", "kind")
	reflectorState = define("reflector_state", "What a reflector's replies are worth; always 1.", "reflector", "state")
)

// putAdaptive takes the scope of a direction.
func (s scope) putAdaptive(a *control.Adaptive) {
	if a == nil {
		return
	}
	s.with(a.State).put(adaptiveState, 1)
	for kind, rate := range map[string]control.Rate{"rate": a.Rate, "min_rate": a.MinRate, "max_rate": a.MaxRate} {
		s.with(kind).put(adaptiveRate, rate.BitsPerSecond/8)
	}
}

// putProbes takes the scope of a daemon.
func (s scope) putProbes(p *control.Probes) {
	if p == nil {
		return
	}
	if p.RoundTrip != 0 {
		s.with("measured").put(roundTrip, p.RoundTrip.Seconds())
		s.with("idle").put(roundTrip, p.IdleRoundTrip.Seconds())
	}
	for _, r := range p.Reflectors {
		s.with(r.Address).with(r.State).put(reflectorState, 1)
	}
}
