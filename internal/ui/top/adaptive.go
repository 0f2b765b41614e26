package top

import (
	"strings"

	"sluice/internal/daemon/api"
	"sluice/internal/ui/statusview"
)

// probes has a line of the measured round trip and of what is wrong with reflectors, if any are probed.
func probes(p *api.Probes) []string {
	if p == nil {
		return nil
	}
	var news []string
	if roundTrip := statusview.RoundTrip(p.RoundTrips); roundTrip != "" {
		news = append(news, roundTrip)
	}
	for _, r := range p.Reflectors {
		if fault := statusview.Fault(r); fault != "" {
			news = append(news, bad(statusview.Plain(r.Address)+" "+fault))
		}
	}
	if news == nil {
		news = []string{faint("no reply of late")}
	}
	return []string{faint("reflectors: ") + strings.Join(news, "; ")}
}
