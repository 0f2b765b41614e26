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
	for i := range p.Classes {
		meter, settings := p.Classes[i].Meter, p.Classes[i].source.settings
		least := Size{p.packets(1, meter.Rate), meter.Rate.Packets}
		for _, bucket := range []struct {
			key   string
			burst int64
		}{{"burst", meter.Burst}, {"excess_burst", meter.ExcessBurst}} {
			if given, ok := settings[bucket.key]; ok && bucket.burst > 0 && bucket.burst < least.Count {
				return nil, given.errorf("%v cannot hold one full packet at an MTU of %d; use %v or more", Size{Count: bucket.burst}, p.MTU, least)
			}
		}

		given, ok := settings["burst"]
		burst := Size{meter.Burst, meter.Rate.Packets}
		switch waits := p.Classes[i].Waits; {
		case !ok:
		case waits && meter.Burst < meter.Rate.Over(leastWaitingBurstTime):
			warnings = append(warnings, given.errorf("%v may be too small to reach %v; it needs a burst of %d or more",
				burst, meter.Rate, meter.Rate.Over(leastWaitingBurstTime)).Error())
		case !waits && p.Classes[i].Actions[Red].Drop && meter.Burst+meter.ExcessBurst < meter.Rate.Over(leastPolicingBurstTime):
			warnings = append(warnings, given.errorf("%v is so small that TCP will stay well under %v when packets are dropped; use a burst near %d (100ms), or exceed queue",
				burst, meter.Rate, meter.Rate.Over(policingBurstTime)).Error())
		}
		warnings = append(warnings, p.queueWarnings(&p.Classes[i])...)
	}
	return warnings, nil
}

func (p *Policy) queueWarnings(class *Class) (warnings []string) {
	if given, ok := class.source.settings["limit"]; ok && !class.Drain.IsZero() && !class.Limit.Packets && class.Limit.Count < p.fullPacket() {
		warnings = append(warnings, given.errorf(`%v is less than one full packet, so TCP will lose much; for a number of packets write "100 packets"`, class.Limit).Error())
	}
	rate, pace := class.Meter.Rate, class.Pace
	if class.Waits && !pace.IsZero() && rate.Packets == pace.Packets && rate.PerSecond() > pace.PerSecond() {
		warnings = append(warnings, class.source.settings["rate"].errorf("%v cannot be reached under a pace of %v; raise the pace", rate, pace).Error())
	}
	return warnings
}
