package controllers

import (
	"log/slog"
	"testing"

	"sluice/internal/controller"
	"sluice/internal/daemon/api"
	"sluice/internal/daemon/datapath"
	"sluice/internal/daemon/device/devicetest"
	"sluice/internal/daemon/telemetry"
	"sluice/internal/lab/labtest"
	"sluice/internal/settings"
	"sluice/policy"
	"sluice/shaper"
)

func both(t *testing.T, rate string) []*policy.Policy {
	config := labtest.Must(policy.Parse("test", []byte("egress.rate = '"+rate+"'\ningress.rate = '"+rate+"'")))(t)
	return labtest.Must(settings.Settings{Config: *config, Directions: settings.Both}.Resolve(1500))(t)
}

func start(t *testing.T) (*Controllers, *telemetry.Telemetry) {
	log := slog.New(slog.DiscardHandler)
	path := labtest.Must(datapath.Open(devicetest.NewLink(t), both(t, "1mbit"), new(datapath.Workers), log))(t)
	c := New("test0", path, Parts{}, log)
	measured := telemetry.New(path, c.DescribeClass, log)
	t.Cleanup(func() {
		path.Flush()
		c.Stop()
		labtest.Check(t, path.Close())
	})
	labtest.Check(t, c.Start())
	labtest.Check(t, path.Start())
	return c, measured
}

func TestAControllersRateOutlastsAChangeOfPolicy(t *testing.T) {
	c, measured := start(t)
	c.mu.Lock()
	c.set.Want(policy.Egress, shaper.Root, controller.Adaptive, policy.BitsPerSecond(5e6))
	c.applyRates()
	c.mu.Unlock()
	for range 2 {
		var s api.Status
		labtest.Check(t, measured.Describe(&s))
		if s.Egress.Rate.BitsPerSecond != 5e6 || s.Egress.RateSetBy != "adaptive" || s.Ingress.RateSetBy != "policy" {
			t.Errorf("got %v by %s, and ingress by %s", s.Egress.Rate, s.Egress.RateSetBy, s.Ingress.RateSetBy)
		}
		labtest.Check(t, c.Install(both(t, "2mbit")))
	}
}

func TestAPolicyWithoutControllersWakesNothing(t *testing.T) {
	c, _ := start(t)
	c.mu.Lock()
	defer c.mu.Unlock()
	if sleep, d := c.step(), c.directions[0]; sleep != shaper.Never || d.newRates(&c.set) != nil {
		t.Errorf("the controllers sleep for %v, or have a task for the loop", sleep)
	}
}
