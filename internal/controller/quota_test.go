package controller

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"sluice/policy"
	"sluice/shaper"
)

// rig is a daemon in virtual time.
type rig struct {
	Set
	t       *testing.T
	engines [2]*shaper.Shaper
	time    time.Time
	uptime  time.Duration
	pinned  bool // the next policy's root
}

func date(t *testing.T, text string) time.Time {
	at, err := time.Parse(time.DateOnly, text)
	if err != nil {
		t.Fatal(err)
	}
	return at.Add(12 * time.Hour)
}

func start(t *testing.T, text, day string, saved State) *rig {
	r := &rig{t: t, time: date(t, day)}
	r.Advance(r.time, 0)
	r.Restore(saved)
	r.reload(text)
	return r
}

func (r *rig) reload(text string) {
	var plans []*shaper.Plan
	for _, p := range resolved(r.t, "timezone = 'UTC'\n"+text) {
		if p.Classes[0].Pinned = r.pinned; r.engines[p.Direction] == nil {
			r.engines[p.Direction] = shaper.New(p, shaper.Options{})
		}
		r.engines[p.Direction].Update(0, p)
		plans = append(plans, r.engines[p.Direction].Plan())
	}
	r.Follow(plans...)
}

func (r *rig) pass(d time.Duration) {
	r.time, r.uptime = r.time.Add(d), r.uptime+d
	r.Advance(r.time, r.uptime)
}

func (r *rig) rate(d policy.Direction) policy.Rate {
	r.Changes(d).Apply(0, r.engines[d])
	return r.engines[d].Stats(0)[0].Rates.Meter.Rate
}

func (r *rig) used() int64 { return r.Balance(policy.Egress, shaper.Root, 0).UsedBytes }

const monthly = "egress = {rate = '10mbit', quota = '1kB/month', over_quota = '1mbit'}\n"

func TestAQuotaEndsAndRenews(t *testing.T) {
	r := start(t, monthly, "2026-01-31", nil)
	if r.Count(policy.Egress, shaper.Root, netip.Addr{}, 999) || r.rate(policy.Egress) != mbit(10) {
		t.Error("it ends early")
	}
	if !r.Count(policy.Egress, shaper.Root, netip.Addr{}, 1) || r.rate(policy.Egress) != mbit(1) || r.Next() != 12*time.Hour {
		t.Errorf("the rate is %v until %v", r.rate(policy.Egress), r.Next())
	}
	r.reload("egress.rate = '10mbit'")
	if r.rate(policy.Egress) != mbit(10) || r.Next() != shaper.Never {
		t.Error("a quota that was removed still acts")
	}
	r.reload(monthly)
	if r.pass(12*time.Hour - 1); r.rate(policy.Egress) != mbit(1) {
		t.Error("it renews early")
	}
	if r.pass(1); r.rate(policy.Egress) != mbit(10) || r.used() != 0 {
		t.Error("it does not renew")
	}
}

// Each step is a day that the clock jumps to, or hours that pass. Before each, one byte is sent. Every case runs with and without restarts.
func TestWrongClocksGrantNothingAndLockNobodyOut(t *testing.T) {
	for _, c := range []struct {
		steps string
		used  int64
	}{
		{"2026-05-10 2026-05-20", 1},
		{"2026-05-10 2026-06-02", 0},
		{"2026-05-10 1970-01-01", 1},
		{"2026-05-10 1970-01-01 1h 2026-05-11", 3},
		{"2026-05-10 1970-01-01 1h 2026-06-11", 0},
		{"2026-05-10 1970-01-01 500h", 2},
		{"2026-05-10 1970-01-01 500h 24h", 0},
		{"1970-01-01 1h 2026-05-10", 2},
		{"1970-01-01 400h 1970-01-01 400h", 0},
		{"2026-05-10 2099-01-01 2026-05-10", 2},
		{"2026-05-10 2026-07-01 2026-09-01 2026-05-10", 3},
		{"2026-05-10 2099-01-01 1970-01-01 2026-05-10", 3},
		{"2026-05-10 2026-06-01 2026-05-10 2026-06-02", 0},
		{"2026-05-10 2026-06-01 2026-05-10 600h", 0},
		{"2026-05-10 2026-03-01 2026-05-10", 2},
		{"2099-01-01 2026-05-10", 1},
		{"2099-01-01 2026-05-10 600h", 0},
	} {
		for _, restarts := range []bool{false, true} {
			steps := strings.Fields(c.steps)
			r := start(t, monthly, steps[0], nil)
			for _, step := range steps[1:] {
				r.Count(policy.Egress, shaper.Root, netip.Addr{}, 1)
				if d, err := time.ParseDuration(step); err == nil {
					r.pass(d)
				} else if restarts {
					r = start(t, monthly, step, r.Unsaved())
				} else {
					r.time = date(t, step)
					r.pass(0)
				}
			}
			if left := r.Next() - r.uptime; r.used() != c.used || left <= 0 || left > 31*24*time.Hour {
				t.Errorf("%s, restarts %v: %d are used, want %d; it renews in %v", c.steps, restarts, r.used(), c.used, left)
			}
		}
	}
}

func TestAScheduleFollowsASteppedClock(t *testing.T) {
	r := start(t, "egress = {rate = '10mbit', schedule = [{when = 'Sat', rate = '50mbit'}]}", "2026-05-08", nil)
	for day, want := range []int64{10, 50, 10} {
		for _, weeks := range []int{0, 3, -2} {
			r.time = date(t, "2026-05-08").AddDate(0, 0, day+7*weeks)
			if r.pass(0); r.rate(policy.Egress) != mbit(want) {
				t.Errorf("on %v the rate is %v", r.time, r.rate(policy.Egress))
			}
		}
	}
}

func TestBothDirectionsDrawOnANamedQuota(t *testing.T) {
	r := start(t, "egress = {quota_name = 'plan', over_quota = '1mbit'}\ningress = {quota_name = 'plan', quota = '1kB/day', over_quota = '2mbit'}", "2026-05-08", nil)
	r.Count(policy.Egress, shaper.Root, netip.Addr{}, 500)
	r.Count(policy.Ingress, shaper.Root, netip.Addr{}, 500)
	if r.rate(policy.Egress) != mbit(1) || r.rate(policy.Ingress) != mbit(2) {
		t.Errorf("the rates are %v and %v", r.rate(policy.Egress), r.rate(policy.Ingress))
	}
	if r.Reset(policy.Ingress, "/other") || r.used() != 1000 {
		t.Error("a class that is not there was reset")
	}
	if !r.Reset(policy.Ingress, "") || !r.rate(policy.Egress).IsUnlimited() || r.Unsaved()["name:plan"].Bytes != 0 {
		t.Errorf("the reset leaves %v", r.rate(policy.Egress))
	}
}

func TestAFloodOfAddressesWashesOutNoHeavyUser(t *testing.T) {
	const text = "egress = {each = 'src', quota = '1kB/day', over_quota = 'drop'}"
	r, heavy := start(t, text, "2026-05-08", nil), netip.MustParseAddr("2001:db8::1")
	r.Count(policy.Egress, shaper.Root, heavy, 1000)
	for i, address := 0, netip.MustParseAddr("2001:db8:1::"); i < 2*maxAddresses; i, address = i+1, address.Next() {
		r.Count(policy.Egress, shaper.Root, address, 60)
	}
	r = start(t, text, "2026-05-08", r.Unsaved())
	b := r.Balance(policy.Egress, shaper.Root, 2)
	if b.Addresses > maxAddresses || b.Addresses < maxAddresses/2 || b.AddressesUsedUp != 1 || len(b.Heaviest) != 2 || b.Heaviest[0] != (AddressUsage{heavy, 1000}) {
		t.Errorf("%+v", b)
	}
	if over := r.Changes(policy.Egress).addresses; over[len(over)-1] != (addressChange{shaper.Root, heavy, true, policy.Rate{}, shaper.OverQuota}) {
		t.Errorf("the engine is told %v", over)
	}
}

func TestAnUnsetClockGoesByTheLatestRecord(t *testing.T) {
	for range 30 { // the order of a map varies
		var s Set
		s.Advance(time.Unix(0, 0), 0)
		s.Restore(State{"stale": {At: date(t, "2026-10-05")}, "latest": {At: date(t, "2026-11-20")}})
		if !s.believed.Equal(date(t, "2026-11-20")) {
			t.Fatalf("the time is taken to be %v", s.believed)
		}
	}
}

func TestRestoringForgetsAddressesOnlyPastTheLimit(t *testing.T) {
	for saved, want := range map[int]int{120_000: 120_000, maxAddresses: maxAddresses, maxAddresses + 1: maxAddresses * 3 / 4} {
		var s Set
		record, address := new(Record), netip.MustParseAddr("2001:db8::")
		for range saved {
			address = address.Next()
			addTo(&record.Addresses, address, 1)
		}
		if s.Restore(State{"egress": record}); len(record.Addresses) != want || s.addresses != want {
			t.Errorf("of %d, %d are kept and %d counted", saved, len(record.Addresses), s.addresses)
		}
	}
}

func TestAUsedUpQuotaCapsAMarkingClassThatIsNoFaster(t *testing.T) {
	for _, over := range []string{"1mbit", "2mbit"} {
		r := start(t, "egress = {rate = '1mbit', exceed = 'mark', quota = '1kB/day', over_quota = '"+over+"'}", "2026-05-08", nil)
		check := func(capped bool) {
			t.Helper()
			if rate := r.rate(policy.Egress); rate != mbit(1) || r.engines[policy.Egress].Stats(0)[0].Rates.Capped != capped {
				t.Errorf("over_quota %s: the rate is %v, and capped is not %v", over, rate, capped)
			}
		}
		check(false)
		r.Count(policy.Egress, shaper.Root, netip.Addr{}, 1000)
		check(true)
		r.pass(24 * time.Hour)
		check(false)
	}
}
