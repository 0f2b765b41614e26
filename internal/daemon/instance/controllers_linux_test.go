package instance

import (
	"testing"

	"sluice/internal/controller"
	"sluice/policy"
	"sluice/shaper"
)

func TestAControllersRateOutlastsAChangeOfPolicy(t *testing.T) {
	in, _ := start(t, both("1mbit"))
	in.mu.Lock()
	in.controllers.Want(policy.Egress, shaper.Root, controller.Adaptive, policy.BitsPerSecond(5e6))
	in.applyRates()
	in.mu.Unlock()
	for range 2 {
		s := in.Status(false)
		if s.Egress.Rate.BitsPerSecond != 5e6 || s.Egress.RateSetBy != "adaptive" || s.Ingress.RateSetBy != "policy" {
			t.Errorf("got %v by %s, and ingress by %s", s.Egress.Rate, s.Egress.RateSetBy, s.Ingress.RateSetBy)
		}
		if _, err := in.Change(parsed(t, both("2mbit"))); err != nil {
			t.Fatal(err)
		}
	}
}
