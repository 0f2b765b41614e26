package controller

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"sluice/policy"
	"sluice/shaper"
)

func resolved(t testing.TB, text string) (policies []*policy.Policy) {
	t.Helper()
	config, err := policy.Parse("test.toml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	for _, d := range []policy.Direction{policy.Egress, policy.Ingress} {
		if config.Has(d) {
			p, err := config.Resolve(d, 1500)
			if err != nil {
				t.Fatal(err)
			}
			policies = append(policies, p)
		}
	}
	return policies
}

func mbit(n int64) policy.Rate { return policy.BitsPerSecond(n * 1e6) }

func TestWantsCombine(t *testing.T) {
	for _, c := range []struct {
		wants [sourceCount]int64 // in Mbit/s, beside a written 10
		rate  int64
		by    Source
	}{
		{[sourceCount]int64{}, 10, Policy},
		{[sourceCount]int64{Schedule: 50}, 50, Schedule},
		{[sourceCount]int64{Adaptive: 30}, 30, Adaptive},
		{[sourceCount]int64{Schedule: 50, Adaptive: 30}, 30, Adaptive},
		{[sourceCount]int64{Schedule: 5, Adaptive: 30}, 5, Schedule},
		{[sourceCount]int64{Quota: 20}, 10, Policy},
		{[sourceCount]int64{Schedule: 50, Quota: 20}, 20, Quota},
		{[sourceCount]int64{Adaptive: 2, Quota: 3}, 2, Adaptive},
		{[sourceCount]int64{Quota: 3, Budget: 1}, 1, Budget},
	} {
		engine := shaper.New(resolved(t, "egress.rate = '10mbit'")[0], shaper.Options{})
		var s Set
		s.Follow(engine.Plan())
		for by, rate := range c.wants {
			if rate != 0 {
				s.Want(policy.Egress, shaper.Root, Source(by), mbit(rate))
			}
		}
		s.Changes(policy.Egress).Apply(0, engine)
		if got, by := engine.Stats(0)[0].Rates.Meter.Rate, s.SetBy(policy.Egress, shaper.Root); got != mbit(c.rate) || by != c.by {
			t.Errorf("%v: %v by %v, want %d Mbit/s by %v", c.wants, got, by, c.rate, c.by)
		}
		if !s.Changes(policy.Egress).IsEmpty() {
			t.Errorf("%v: the engine is told twice", c.wants)
		}
	}
}

func TestABudgetDoesNotRaiseAPercentageOfALoweredRate(t *testing.T) {
	engine := shaper.New(resolved(t, "[egress]\nrate = '100mbit'\n[[egress.class]]\nname = 'half'\nrate = '50%'")[0], shaper.Options{})
	var s Set
	s.Follow(engine.Plan())
	s.Want(policy.Egress, engine.Plan().ID(1), Budget, mbit(5))
	s.Want(policy.Egress, shaper.Root, Adaptive, mbit(4))
	s.Changes(policy.Egress).Apply(0, engine)
	if got := engine.Stats(0)[1].Rates.Meter.Rate; got != mbit(2) {
		t.Errorf("the class runs at %v", got)
	}
}

func TestOneLeafsChangeCostsTheOthersNothing(t *testing.T) {
	text := "[egress]\nrate = '10gbit'\n"
	for i := range 3 {
		text += fmt.Sprintf("[[egress.class]]\nname = 'c%d'\nmatch = [{ dport = %d }]\nrate = '10mbit'\n", i, i+1)
	}
	plan := shaper.New(resolved(t, text)[0], shaper.Options{}).Plan()
	var set Set
	set.Follow(plan)
	for i := range plan.Policy().Classes {
		set.Want(policy.Egress, plan.ID(i), Budget, mbit(5))
	}
	set.Changes(policy.Egress)
	set.directions[policy.Egress].byID[plan.ID(1)].asked = nil // to look at it again would panic
	set.Want(policy.Egress, plan.ID(2), Budget, mbit(3))
	if got, want := set.Changes(policy.Egress).rates, (rateChange{plan.ID(2), mbit(3)}); len(got) != 1 || got[0] != want {
		t.Errorf("got %v, want only %v", got, want)
	}
}

func TestAParentsChangeCostsItsSiblingsNothing(t *testing.T) {
	const parent = "{name = 'p%d', match = {dport = %[1]d}, rate = '10mbit', class = [{name = 'c', rate = '50%%', quota = '1kB/day', over_quota = '2mbit'}]}"
	r := start(t, "egress.class = ["+fmt.Sprintf(parent, 1)+","+fmt.Sprintf(parent, 2)+"]", "2026-05-08", nil)
	plan := r.engines[policy.Egress].Plan()
	r.Count(policy.Egress, plan.ID(2), netip.Addr{}, 1000)
	r.rate(policy.Egress)
	r.directions[policy.Egress].byID[plan.ID(plan.LastBelow(1)+2)].asked = nil // to look at it again would panic
	r.Want(policy.Egress, plan.ID(1), Budget, mbit(2))
	if r.rate(policy.Egress); r.engines[policy.Egress].Stats(0)[2].Rates.Meter.Rate != mbit(1) {
		t.Error("the class below does not follow")
	}
}

// send returns what becomes of a packet from 192.0.2.1.
func (r *rig) send() shaper.Reason {
	r.rate(policy.Egress)
	engine := r.engines[policy.Egress]
	engine.Offer(r.uptime, &shaper.Packet{Data: []byte{0x45, 0, 0, 20, 0, 0, 0, 0, 64, 253, 0, 0, 192, 0, 2, 1, 192, 0, 2, 2}})
	p, _ := engine.Next(r.uptime)
	engine.CollectUsage(func(id shaper.ClassID, address netip.Addr, bytes int64) { r.Count(policy.Egress, id, address, bytes) })
	return p.Reason
}

func TestWrittenAndScheduledBlocks(t *testing.T) {
	for keys, want := range map[string][3]shaper.Reason{ // on Friday, Saturday and Sunday
		"rate = 'drop'": {shaper.Blocked, shaper.Blocked, shaper.Blocked},
		"rate = 'drop', schedule = [{when = 'Sat', rate = '1mbit'}]":                                         {shaper.Blocked, shaper.NotDropped, shaper.Blocked},
		"schedule = [{when = 'Sat', rate = 'drop'}]":                                                         {shaper.NotDropped, shaper.Blocked, shaper.NotDropped},
		"schedule = [{when = 'Sat', rate = 'drop'}], quota = '20B/month', over_quota = 'drop'":               {shaper.NotDropped, shaper.Blocked, shaper.OverQuota},
		"schedule = [{when = 'Sat', rate = 'drop'}], quota = '20B/month', over_quota = 'drop', each = 'src'": {shaper.NotDropped, shaper.Blocked, shaper.OverQuota},
	} {
		for _, reloads := range []bool{false, true} {
			text := "egress = {" + keys + "}"
			r := start(t, text, "2026-05-08", nil)
			for day := range want {
				if reloads {
					r.reload(text)
				}
				if got := r.send(); got != want[day] {
					t.Errorf("%s, day %d: the reason is %q, want %q", keys, day, got, want[day])
				}
				r.pass(24 * time.Hour)
			}
		}
	}
}

func TestAPinWinsOverSchedulesAndQuotas(t *testing.T) {
	for _, keys := range []string{
		"schedule = [{when = 'Fri', rate = 'drop'}], over_quota = '1mbit'", "schedule = [{when = 'Fri', rate = '2mbit'}], over_quota = 'drop'",
		"each = 'src', over_quota = 'drop'",
	} {
		text := "egress = {rate = '10mbit', quota = '20B/day', " + keys + "}"
		r := start(t, text, "2026-05-08", nil)
		r.send()
		used := r.used()
		r.pinned = true
		r.reload(text)
		for range 2 {
			if why := r.send(); why != shaper.NotDropped || r.rate(policy.Egress) != mbit(10) || r.SetBy(policy.Egress, shaper.Root) != Policy {
				t.Errorf("%s: pinned, the reason is %q at %v", keys, why, r.rate(policy.Egress))
			}
			r.reload(text)
		}
		r.pinned = false
		if r.reload(text); r.send() == shaper.NotDropped || r.used() != used+40 {
			t.Errorf("%s: the pin stays, or %d bytes were counted under it", keys, r.used()-used)
		}
	}
}
