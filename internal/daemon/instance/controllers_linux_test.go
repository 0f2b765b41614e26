package instance

import (
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"sluice/internal/controller"
	"sluice/internal/daemon/controllers"
	"sluice/internal/daemon/device"
	"sluice/internal/daemon/device/devicetest"
	"sluice/internal/lab/labtest"
	"sluice/internal/settings"
)

func TestAScheduleFollowsAClockThatIsStepped(t *testing.T) {
	var day atomic.Int64 // of January 1970, whose third was a Saturday
	clock := func() time.Time { return time.Unix(day.Load()*86400, 0) }
	text := "timezone = 'UTC'\n" + both("1mbit") + "\negress.schedule = [{when = 'Sat', rate = '3mbit'}]"
	in, _, err := Start(devicetest.NewLink(t), Options{Resolve: settings.Settings.ResolveLive, Settings: parsed(t, text), Parts: controllers.Parts{WallClock: clock}, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer in.Stop() //nolint:errcheck // others test that
	day.Store(2)
	await(t, "Saturday's rate", func() bool { return in.Snapshot().Egress.Rate.BitsPerSecond == 3e6 })
}

// stuckStore fails to save, and then hangs.
type stuckStore struct {
	failed  bool
	release chan struct{}
}

func (*stuckStore) Load() (controller.State, error) { return nil, nil }

func (s *stuckStore) Save(controller.State) error {
	if s.failed {
		<-s.release
	}
	s.failed = true
	return errors.New("the disk is full")
}

func TestABadDiskHoldsUpNeitherQuotasNorStatus(t *testing.T) {
	link, store := devicetest.NewLink(t), &stuckStore{release: make(chan struct{})}
	text := both("1mbit") + "\negress.quota = '1kB/month'\negress.over_quota = 'drop'"
	in, _, err := Start(link, Options{Resolve: settings.Settings.ResolveLive, Settings: parsed(t, text), Parts: controllers.Parts{Store: store}, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer in.Stop() //nolint:errcheck // others test that
	defer close(store.release)
	for range 3 {
		link.Egress.Deliver(t, devicetest.Datagram(9))
		await(t, "the cut and the warning", func() bool {
			s := in.Snapshot()
			return s.Egress.RateSetBy == "quota" && len(s.QuotaWarnings) == 1
		})
		if _, err := in.ResetQuota(settings.Both, ""); err != nil || in.Sample() != nil {
			t.Fatal(err)
		}
	}
}

func TestAChangeWarnsIfItHasNoEffectNow(t *testing.T) {
	const schedule = "\negress.schedule = [{when = 'Mon-Sun', rate = '3mbit'}]"
	for _, c := range []struct {
		more, want string
		dryRun     bool
	}{
		{},
		{dryRun: true, want: "this is a dry run"},
		{more: schedule, want: "egress: 2 Mbit/s is not in force now, since the schedule holds it at 3 Mbit/s"},
	} {
		var link device.Link = devicetest.NewLink(t)
		options := Options{Resolve: settings.Settings.ResolveLive, Settings: parsed(t, both("1mbit")+c.more), Log: slog.New(slog.DiscardHandler)}
		if c.dryRun {
			link, options = DryRun(link, options)
		}
		in, _, err := Start(link, options)
		if err != nil {
			t.Fatal(err)
		}
		change, err := in.Change(parsed(t, both("2mbit")+c.more))
		got := strings.Join(change.Warnings, "\n")
		if err = errors.Join(err, in.Stop()); err != nil || !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func TestADryRunForwardsEachPacketOnceAndCountsWhatItWouldDo(t *testing.T) {
	link := devicetest.NewLink(t)
	in, _, err := Start(DryRun(link, Options{Resolve: settings.Settings.ResolveLive, Settings: parsed(t, slowRoot), Log: slog.New(slog.DiscardHandler)}))
	labtest.Check(t, err)
	deliver(t, in, link, 20)
	if s, sent := in.Snapshot(), link.Egress.Sent.Load(); s.Shaping || !s.DryRun || s.Egress.Packets.Queued != 15 || sent != 20 {
		t.Errorf("%d were forwarded, and the status is %+v with %+v", sent, s, s.Egress.Packets)
	}
	if labtest.Check(t, in.Stop()); link.Egress.Sent.Load() != 20 {
		t.Errorf("%d of 20 were forwarded in the end", link.Egress.Sent.Load())
	}
}
