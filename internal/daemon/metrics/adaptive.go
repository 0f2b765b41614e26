package metrics

import "sluice/internal/daemon/api"

var adaptiveFamilies = []family{
	ofDirection("adaptive_bytes_per_second", "A rate that follows the link, and its bounds.", func(p *page, d *direction) {
		if a := d.status.Adaptive; a != nil {
			p.put(a.Rate.BitsPerSecond/8, `kind="rate"`)
			p.put(a.MinRate.BitsPerSecond/8, `kind="min_rate"`)
			p.put(a.MaxRate.BitsPerSecond/8, `kind="max_rate"`)
		}
	}),
	ofDirection("adaptive_state", "Why a rate that follows the link is what it is; always 1.", func(p *page, d *direction) {
		if a := d.status.Adaptive; a != nil {
			p.put(1, label("state", a.State))
		}
	}),
	ofInterface("round_trip_seconds", "The round trip to the reflectors, as measured and without a queue.", func(p *page, s *api.Status) {
		if s.Probes != nil && s.Probes.RoundTrip != 0 {
			p.put(s.Probes.RoundTrip.Seconds(), `kind="measured"`)
			p.put(s.Probes.IdleRoundTrip.Seconds(), `kind="idle"`)
		}
	}),
	ofInterface("reflector_state", "What a reflector's replies are worth; always 1.", func(p *page, s *api.Status) {
		if s.Probes != nil {
			for _, r := range s.Probes.Reflectors {
				p.put(1, label("reflector", r.Address), label("state", r.State))
			}
		}
	}),
}
