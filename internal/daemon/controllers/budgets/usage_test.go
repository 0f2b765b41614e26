package budgets

import (
	"testing"

	"sluice/policy"
	"sluice/queue"
	"sluice/shaper"
)

func TestUsage(t *testing.T) {
	config, err := policy.Parse("", []byte(`[egress]
		[[egress.class]]
		name = "tenant"
		match = [{ proto = "tcp" }]
		rate = "8mbit"
		burst = 5000
		budget = "b"
		class = [{ name = "free", match = [{ port = 22 }], exempt = true }]
		[[egress.class]]
		name = "other"
		exempt = true`))
	if err != nil {
		t.Fatal(err)
	}
	p, err := config.Resolve(policy.Egress, 1500)
	if err != nil {
		t.Fatal(err)
	}
	const tenant, free, other = 1, 2, 4
	packets := func(n int64) queue.Load { return queue.Load{Packets: n, Bytes: 1000 * n} }
	for _, c := range []struct {
		name     string
		stats    shaper.Stats
		exempt   int64
		taken    int64
		heldBack bool
	}{
		{"idle", shaper.Stats{Tokens: 5000}, 0, 0, false},
		{"exempt packets pay nothing", shaper.Stats{Sent: packets(100), Marked: packets(5)}, 30, 75_000, false},
		{"a burst happens to wait", shaper.Stats{Sent: packets(100), Queued: packets(9)}, 0, 100_000, false},
		{"the queue drops", shaper.Stats{Sent: packets(100), Queued: packets(9), Dropped: packets(1)}, 0, 100_000, true},
		{"they wait for another rate", shaper.Stats{Sent: packets(100), Queued: packets(9), Dropped: packets(1), Tokens: 5000}, 0, 100_000, false},
		{"the share is too small to measure", shaper.Stats{Queued: packets(1), Tokens: 900}, 0, 0, true},
	} {
		var u usage
		stats := make([]shaper.Stats, len(p.Classes))
		statsAt := func(index int) shaper.Stats { return stats[index] }
		u.add(p, statsAt, tenant)
		stats[tenant], stats[free].Sent, stats[other].Sent = c.stats, packets(c.exempt), packets(7)
		stats[tenant].Rates = p.Rates(tenant, nil, policy.Rate{})
		u.add(p, statsAt, tenant)
		if taken, heldBack := u.collect(); taken != c.taken || heldBack != c.heldBack {
			t.Errorf("%s: %d were taken, and held back is %v", c.name, taken, heldBack)
		}
	}
}
