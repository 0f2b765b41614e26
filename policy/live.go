package policy

import "time"

const (
	// Under this, super-packets must be cut so small that one core may not keep up.
	leastWaitingBurstTime = 500 * time.Microsecond
	// Under this, a policer takes so much of each TCP window that the sender times out.
	leastPolicingBurstTime = policingBurstTime / 10
)

// CheckLive refuses what works in a replay but not on a real link, and returns
// warnings of settings that are unlikely to do what was meant.
func (p *Policy) CheckLive() (warnings []string, err error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}
	if err := p.checkReflectors(); err != nil {
		return nil, err
	}
	if err := p.checkBudgets(); err != nil {
		return nil, err
	}
	for i := range p.Classes {
		class := &p.Classes[i]
		if err := p.checkBurstsHoldAPacket(class); err != nil {
			return nil, err
		}
		warnings = append(warnings, class.burstWarnings()...)
		warnings = append(warnings, p.queueWarnings(class)...)
	}
	return append(warnings, p.cgroupWarnings()...), nil
}

func (p *Policy) checkBurstsHoldAPacket(class *Class) error {
	meter := class.Meter
	least := Size{p.packets(1, meter.Rate), meter.Rate.Packets}
	for _, bucket := range []struct {
		key   string
		burst int64
	}{{"burst", meter.Burst}, {"excess_burst", meter.ExcessBurst}} {
		if given, ok := class.given(bucket.key); ok && bucket.burst > 0 && bucket.burst < least.Count {
			return given.errorf("%v cannot hold one full packet at an MTU of %d; use %v or more", Size{Count: bucket.burst}, p.MTU, least)
		}
	}
	return nil
}

func (c *Class) burstWarnings() []string {
	meter := c.Meter
	burst := Size{meter.Burst, meter.Rate.Packets}
	switch given, ok := c.given("burst"); {
	case !ok:
	case c.Waits && meter.Burst < meter.Rate.Over(leastWaitingBurstTime):
		return []string{given.errorf("%v may be too small to reach %v; it needs a burst of %d or more",
			burst, meter.Rate, meter.Rate.Over(leastWaitingBurstTime)).Error()}
	case !c.Waits && c.Actions[Red].Drop && meter.Burst+meter.ExcessBurst < meter.Rate.Over(leastPolicingBurstTime):
		return []string{given.errorf("%v is so small that TCP will stay well under %v when packets are dropped; use a burst near %d (%v), or exceed queue",
			burst, meter.Rate, meter.Rate.Over(droppingBurstTime), droppingBurstTime).Error()}
	}
	return nil
}

func (p *Policy) queueWarnings(class *Class) (warnings []string) {
	if given, ok := class.given("limit"); ok && !class.Drain.IsZero() && !class.Limit.Packets && class.Limit.Count < p.fullPacket() {
		warnings = append(warnings, given.errorf(`%v is less than one full packet, so TCP will lose much; for a number of packets write "100 packets"`, class.Limit).Error())
	}
	rate, pace := class.Meter.Rate, class.Pace
	if class.Waits && !rate.IsUnlimited() && class.Trace == nil && !pace.IsZero() && rate.Packets == pace.Packets && rate.PerSecond() > pace.PerSecond() {
		given, _ := class.given("rate")
		warnings = append(warnings, given.errorf("%v cannot be reached under a pace of %v; raise the pace", rate, pace).Error())
	}
	return warnings
}
