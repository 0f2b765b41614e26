package shaper

import (
	"sluice/policy"
	"sluice/queue"
)

// maxPolicers is more than the classes from a leaf to the root.
const maxPolicers = 12

// ruling is what the meters on a packet's way decided for one segment.
type ruling struct {
	colour policy.Colour
	action policy.Action
}

// police meters a packet on arrival, segment by segment, and passes on each run that fared alike.
func (s *Shaper) police(c *class, p *Packet) {
	var storage [maxPolicers]*level
	policers, levels := c.policers, storage[:len(c.policers)]
	if c.quota != nil {
		policers = make([]*class, len(levels), maxPolicers)
		for i, policer := range c.policers {
			policers[i] = s.classFor(policer, p)
		}
	}
	for i, policer := range policers {
		levels[i] = &policer.level
		if policer.each != policy.Neither {
			a := s.findAddress(policer, p)
			if a == nil {
				s.drop(p, QueueFull)
				return
			}
			levels[i] = &a.level
		}
		policer.meter.refill(levels[i], s.now, &s.admissions)
	}

	dscp := policy.DSCP(p.header.DSCP)
	current := s.rule(policers, levels, p.front(1), dscp)
	for alike := int64(1); alike < p.item.Load.Packets; alike++ {
		next := s.rule(policers, levels, p.front(alike+1).Minus(p.front(alike)), dscp)
		if next != current {
			run, _ := s.splitFront(p, alike)
			s.enforce(c, run, current)
			current, alike = next, 0
		}
	}
	s.enforce(c, p, current)
}

// rule asks every meter before it pays any, so that a packet which one of them drops costs the others nothing.
func (s *Shaper) rule(policers []*class, levels []*level, segment queue.Load, dscp policy.DSCP) ruling {
	var colours [maxPolicers]policy.Colour
	var result ruling
	for i, policer := range policers {
		m, asked := &policer.meter, policer.asked
		arrived := policy.Green
		if asked.Meter.ColourAware {
			arrived = max(result.colour, colourOnArrival(dscp, &asked.Actions))
		}
		var colour policy.Colour
		switch cost := costOf(segment, m.perPacket); {
		case !policer.capped:
			colour = m.judge(levels[i], cost, arrived)
			colours[i] = colour
		case m.committed.holds(levels[i].spent, cost):
			colour, colours[i] = arrived, policy.Green // it pays the first bucket, whatever colour it keeps
		default:
			return ruling{policy.Red, policy.Action{Drop: true}}
		}
		action := asked.Actions[colour]
		if colour == policy.Red && action.Mark && !m.kind.ThreeColour() {
			colour = policy.Yellow // the colour of what is marked and sent
		}
		if action.Drop {
			return ruling{max(result.colour, colour), action}
		}
		// The meter that thinks least of the packet chooses its mark.
		if action.Mark && (colour >= result.colour || !result.action.Mark) {
			result.action = action
		}
		result.colour = max(result.colour, colour)
	}
	for i, policer := range policers {
		policer.meter.pay(levels[i], costOf(segment, policer.meter.perPacket), colours[i], &s.admissions)
	}
	return result
}

// colourOnArrival reads a DSCP as a meter with these actions would have written it, or else by custom.
func colourOnArrival(dscp policy.DSCP, actions *[3]policy.Action) policy.Colour {
	for colour, action := range actions {
		if action.Mark && action.DSCP == dscp {
			return policy.Colour(colour)
		}
	}
	return dscp.Colour()
}

func (s *Shaper) enforce(c *class, p *Packet, r ruling) {
	p.Colour = r.colour
	if r.action.Drop {
		s.drop(p, OutOfProfile)
		return
	}
	if r.action.Mark {
		p.header.SetDSCP(p.Data, uint8(r.action.DSCP))
		p.Verdict, p.item.Expendable = Marked, r.colour != policy.Green
	}
	s.admit(c, p)
}
