package controller

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"sluice/policy"
	"sluice/shaper"
)

// written turns "lan/kid:quota_name='x' other" into a policy in which each of those classes has a quota.
func written(classes string) string {
	var text strings.Builder
	for i, class := range strings.Fields(classes) {
		path, keys, _ := strings.Cut(class, ":")
		table := "egress"
		for name := range strings.SplitSeq(path, "/") {
			table += ".class"
			fmt.Fprintf(&text, "[[%s]]\nname = %q\nmatch = {dport = %d}\n", table, name, i+1)
		}
		if !strings.Contains(keys, "quota=") {
			keys += ",quota='1kB/month'"
		}
		fmt.Fprintf(&text, "over_quota = 'drop'\n%s\n", strings.ReplaceAll(keys, ",", "\n"))
	}
	return regexp.MustCompile(`@(\w+)`).ReplaceAllString(text.String(), "quota_name='$1'")
}

// quotas returns the classes that have one.
func (r *rig) quotas() (ids []shaper.ClassID) {
	for _, c := range r.directions[policy.Egress].classes {
		ids = append(ids, c.id)
	}
	return ids
}

func (r *rig) usage() (all []int64) {
	for _, id := range r.quotas() {
		all = append(all, r.Balance(policy.Egress, id, 0).UsedBytes)
	}
	return all
}

// edit goes on to another policy by a reload, or else by a restart.
func (r *rig) edit(classes string, restarts bool) *rig {
	if r.unsaved = true; restarts {
		return start(r.t, written(classes), "2026-05-08", r.Unsaved())
	}
	r.reload(written(classes))
	return r
}

// Under the first policy the first class sends 100 bytes, and the second 20.
func TestUsageFollowsAQuotaThroughEdits(t *testing.T) {
	for policies, want := range map[string][]int64{
		"a | a:@x":                          {100},
		"a:@x | a":                          {100},
		"a:@x | a:@y | a:@x | a":            {100},
		"a:@x | b:@x":                       {100},
		"a | lan/a":                         {100},
		"lan/a:@x | wan/a:quota='2kB/week'": {100},
		"p/q/a r/s/a | r2/s/a p2/q/a":       {20, 100},
		"a b | a:@x b:@x":                   {120, 120},
		"a b:@x | a:@x b:@x":                {120, 120},
		"a:@x b:@x | a b:@x":                {120, 120},
		"a:@x b:@x | a b | a:@x b:@x":       {120, 120},
		"a:@x b:@y | a:@y b:@x":             {20, 100},
		"a b | b | a:@x b":                  {100, 20},
		"a | a:each='src' | a":              {100},
		"a | b":                             {0},
		"p/a | p/a q/a":                     {100, 0},
		"p/a | q/a | q/a p/a":               {100, 0},
		"a:@x b:@x | a:@x b:@x c:@y | a:@y b:@x c:@y": {0, 120, 0},
	} {
		for _, restarts := range []bool{false, true} {
			steps := strings.Split(policies, "|")
			r := start(t, written(steps[0]), "2026-05-08", nil)
			for i, id := range r.quotas() {
				r.Count(policy.Egress, id, netip.Addr{}, []int64{100, 20}[i])
			}
			for _, step := range steps[1:] {
				r = r.edit(step, restarts)
			}
			if !slices.Equal(r.usage(), want) {
				t.Errorf("%s, restarts %v: got %v, want %v", policies, restarts, r.usage(), want)
			}
		}
	}
}

func TestAddressesKeepTheirUsageWhenTheyAreGroupedOtherwise(t *testing.T) {
	const each, each64 = "a:each='src'", "a:each='src',each_ipv6=64"
	for _, c := range []struct {
		policies    string
		sent        []string // 500 bytes each, as the engine reports them
		over, fresh string
	}{
		{each + "|" + each64, []string{"2001:db8::1", "2001:db8::2"}, "2001:db8::", "2001:db8:1::"},
		{each64 + "|" + each, []string{"2001:db8::", "2001:db8::"}, "2001:db8::9", "2001:db8:1::9"},
		{each64 + "|" + each + "|" + each64 + ",@x", []string{"2001:db8::", "2001:db8::", "2001:db8:1::"}, "2001:db8::", "2001:db8:1::"},
		{each + "|" + each + ",each_ipv4=24", []string{"192.0.2.1", "192.0.2.2"}, "192.0.2.0", "198.51.100.0"},
		{each + "|a|" + each, []string{"192.0.2.1", "192.0.2.1"}, "192.0.2.1", "192.0.2.2"},
		{"a|" + each, []string{"", ""}, "192.0.2.1", ""},
		{"a|" + each + ",quota='500B/month'", []string{"", ""}, "", "192.0.2.1"},
	} {
		for _, restarts := range []bool{false, true} {
			steps := strings.Split(c.policies, "|")
			r := start(t, written(steps[0]), "2026-05-08", nil)
			isOver := func(text string, bytes int64) bool {
				address, _ := netip.ParseAddr(text)
				r.Count(policy.Egress, r.quotas()[0], address, bytes)
				return slices.ContainsFunc(r.Changes(policy.Egress).addresses, func(c addressChange) bool {
					return c.id == r.quotas()[0] && c.address == address && c.why == shaper.OverQuota
				})
			}
			for _, address := range c.sent {
				isOver(address, 500)
			}
			for _, step := range steps[1:] {
				r = r.edit(step, restarts)
			}
			if used := r.usage()[0]; used != 500*int64(len(c.sent)) || c.over != "" && !isOver(c.over, 1) || c.fresh != "" && isOver(c.fresh, 1) {
				t.Errorf("%+v, restarts %v: %d are used, and %+v", c, restarts, used, r.state["egress/a"])
			}
			if r.pass(31 * 24 * time.Hour); c.over != "" && isOver(c.over, 1) {
				t.Errorf("%+v: it does not renew", c)
			}
		}
	}
}

func TestAStateThatIsReadLateAddsUp(t *testing.T) {
	earlier, r := start(t, monthly, "2026-05-08", nil), start(t, monthly, "2026-05-09", nil)
	earlier.Count(policy.Egress, shaper.Root, netip.Addr{}, 900)
	r.Count(policy.Egress, shaper.Root, netip.Addr{}, 100)
	if r.Restore(earlier.Unsaved()); r.used() != 1000 || r.rate(policy.Egress) != mbit(1) {
		t.Errorf("%d are used, at %v", r.used(), r.rate(policy.Egress))
	}
}

func joined(t *testing.T, pool *Pool, name, text string, saved State) *rig {
	r := &rig{t: t, time: date(t, "2026-05-08")}
	r.Name = name
	r.Join(pool, nil)
	r.Advance(r.time, 0)
	r.Restore(saved)
	r.reload(text)
	return r
}

func TestAPoolsQuotaIsOne(t *testing.T) {
	plan := strings.Replace(monthly, "}", ", quota_name = 'plan'}", 1)
	former := func(bytes int64) State {
		return State{"name:plan": {At: date(t, "2026-05-01"), Usage: Usage{Bytes: bytes}}}
	}
	pool := NewPool("all")
	a, b := joined(t, pool, "a", plan, former(600)), joined(t, pool, "b", plan, former(300))
	check := func(when string, used, rate int64) {
		t.Helper()
		for _, r := range []*rig{a, b} {
			if r.used() != used || r.rate(policy.Egress) != mbit(rate) {
				t.Errorf("%s: %s has used %d, and runs at %v", when, r.Name, r.used(), r.rate(policy.Egress))
			}
		}
	}
	check("after the upgrade", 900, 10)
	b.Leave()
	b = joined(t, pool, "b", plan, former(300))
	check("after a crash before b's file was saved", 900, 10)
	a.Count(policy.Egress, shaper.Root, netip.Addr{}, 100)
	check("at its end", 1000, 1)
	if own, shared := a.Unsaved()["name:plan"], pool.Unsaved()["name:plan"]; own.Bytes != 0 || own.KeptIn != "all" || shared.Bytes != 1000 {
		t.Errorf("%+v and %+v are stored", own, shared)
	}
	rename := func(name string) {
		a.reload(strings.Replace(plan, "plan", name, 1))
		b.reload(strings.Replace(plan, "plan", name, 1))
	}
	rename("other")
	check("renamed", 1000, 1)
	b.Reset(policy.Egress, "")
	check("reset", 0, 10)
	rename("plan")
	check("renamed back", 0, 10)
	b.Count(policy.Egress, shaper.Root, netip.Addr{}, 1000)
	b.reload(strings.Replace(plan, "1kB", "2kB", 1))
	check("raised on one", 1000, 1)
	a.reload(strings.Replace(plan, "1kB", "2kB", 1))
	check("raised on both", 1000, 10)
	b.Count(policy.Egress, shaper.Root, netip.Addr{}, 1000)
	a.pass(a.Next())
	check("renewed", 0, 10)
}
