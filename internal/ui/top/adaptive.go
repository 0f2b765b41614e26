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
	var notes []string
	if roundTrip := statusview.RoundTrip(p.RoundTrips); roundTrip != "" {
		notes = append(notes, roundTrip)
	}
	for _, r := range p.Reflectors {
		if fault := statusview.Fault(r); fault != "" {
			notes = append(notes, bad(statusview.Plain(r.Address)+" "+fault))
		}
	}
	if notes == nil {
		notes = []string{faint("no reply of late")}
	}
	return []string{faint("reflectors: ") + strings.Join(notes, "; ")}
}
