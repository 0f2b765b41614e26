package stats

import "sluice/policy"

// Coverage is how much of a direction's traffic met a subscriber's plan.
// It is zero for a policy that has no subscriber list.
type Coverage struct {
	Packets, OfSubscribers int64
}

// CoverageOf takes the packets of the direction, and asks for those of each subscriber by its index in the policy's Classes.
func CoverageOf(p *policy.Policy, packets int64, packetsOf func(class int) int64) Coverage {
	if p.SubscribersFile == "" {
		return Coverage{}
	}
	c := Coverage{Packets: packets}
	for i := range p.Classes {
		if p.Classes[i].Subscriber {
			c.OfSubscribers += packetsOf(i)
		}
	}
	return c
}

// EnoughPackets is the least traffic from which a share means something.
const EnoughPackets = 1000

// IsPoor reports whether traffic passes the list by, as it does when the list faces the wrong way.
func (c Coverage) IsPoor() bool {
	if c.Packets < EnoughPackets {
		return c.Packets > 0 && c.OfSubscribers == 0
	}
	return c.OfSubscribers*10 < c.Packets
}

// Warning describes a poor coverage. It names one more setting to check, which differs between the daemon and a replay.
func (c Coverage) Warning(setting string) string {
	return "most packets meet no subscriber's plan; " + Advice + setting
}

// Advice says what to check when coverage is poor. The name of one more setting completes it.
const Advice = "check the list's addresses, facing under [subscribers], and "
