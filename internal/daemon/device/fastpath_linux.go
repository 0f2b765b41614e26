package device

import (
	"errors"

	"sluice/queue"
	"sluice/shaper"
	"sluice/tun"
)

var errTooManyRules = errors.New("the rules up to the last exempt class are more than the kernel can search, so the later ones are left out; put exempt classes first, or merge their ranges")

// exemptPath leaves the packets of exempt classes in the kernel.
type exemptPath struct {
	exemptions *tun.Exemptions
	classes    []shaper.ClassID // of each of its counters
}

func (p tunPort) NewFastPath(plan *shaper.Plan, present FastPath) (FastPath, error) {
	rules := plan.Policy().ExemptRules()
	exemptions, err := p.LoadExemptions(rules, exemptionsOf(present))
	if err == nil && rules.Incomplete {
		err = errTooManyRules
	}
	if exemptions == nil {
		return nil, err
	}
	next := &exemptPath{exemptions: exemptions}
	for _, index := range rules.Classes {
		next.classes = append(next.classes, plan.ID(index))
	}
	return next, err
}

func (p tunPort) Use(path FastPath) { p.Exempt(exemptionsOf(path)) }

func exemptionsOf(path FastPath) *tun.Exemptions {
	if path == nil {
		return nil
	}
	return path.(*exemptPath).exemptions
}

func (e *exemptPath) Collect(count func(shaper.ClassID, queue.Load)) {
	e.exemptions.Collect(func(counter int, packets, bytes int64) {
		count(e.classes[counter], queue.Load{Packets: packets, Bytes: bytes})
	})
}
