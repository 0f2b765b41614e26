package replay

import (
	"errors"
	"slices"
	"time"

	"sluice/policy"
	"sluice/shaper"
)

// Step is a change of policy, at a time after the capture's first packet.
type Step struct {
	At       time.Duration
	Policies []*policy.Policy // as in Scenario
}

// Add takes a step that is no earlier than those before it. A replay counts by class and by
// each packet's cost from start to end, so it refuses a step that would change either.
func (s *Scenario) Add(step Step) error {
	for i, p := range step.Policies {
		if p.Overhead != s.Policies[i].Overhead {
			return errors.New("a step cannot change overhead or mpu; compare two files instead")
		}
		if !slices.EqualFunc(p.Classes, s.Policies[i].Classes, func(a, b policy.Class) bool { return a.Path == b.Path }) {
			return errors.New("a step cannot add a class; write the class in the file")
		}
	}
	s.steps = append(s.steps, step)
	return nil
}

// AllPolicies returns those that it starts with, and those of its steps.
func (s *Scenario) AllPolicies() []*policy.Policy {
	all := slices.Clone(s.Policies)
	for _, step := range s.steps {
		all = append(all, step.Policies...)
	}
	return all
}

func (c *controllers) nextStep() time.Duration {
	if len(c.steps) == 0 {
		return shaper.Never
	}
	return c.steps[0].At
}

// takeSteps gives the engines the last of the steps that are due, and reports whether any was.
func (c *controllers) takeSteps(now time.Duration) bool {
	var due []*policy.Policy
	for ; c.nextStep() <= now; c.steps = c.steps[1:] {
		due = c.steps[0].Policies
	}
	for i, p := range due {
		d := c.directions[i]
		d.engine.Update(now, p)
		d.findBursts(p)
		d.wake = min(d.wake, now)
	}
	if due != nil && !c.origin.IsZero() {
		c.follow()
	}
	return due != nil
}
