package instance

import (
	"sluice/internal/controller"
	"sluice/internal/daemon/control"
	"sluice/policy"
	"sluice/shaper"
)

// startControllers gives the engines their first rates, before the loops run.
func (in *Instance) startControllers() {
	var plans []*shaper.Plan
	for _, d := range in.directions {
		plans = append(plans, d.engine.Plan())
	}
	in.followPlans(plans)
	for _, d := range in.directions {
		d.loop.control(in.controllers.Changes(d.name))
	}
}

// followPlans has the controllers take up the plans that the loops are about to run.
// The caller must hand each loop its direction's Changes together with its plan.
func (in *Instance) followPlans(plans []*shaper.Plan) {
	in.controllers.Follow(plans...)
}

// applyRates tells each loop what the controllers have changed, and wakes none that has nothing to learn.
// A loop that is stuck is told by the first call after it wakes. The caller holds in.mu.
func (in *Instance) applyRates() {
	for _, d := range in.directions {
		l := d.loop
		if l.calls.wait() != nil {
			continue
		}
		if changes := in.controllers.Changes(d.name); !changes.IsEmpty() {
			l.calls.post(func() { l.control(changes) })
		}
	}
}

// control is the loop's part.
func (l *loop) control(changes controller.Changes) {
	now := l.now()
	l.sendDue(now)
	changes.Apply(now, l.engine)
}

// describeControllers adds to a direction's status what the controllers know.
func (in *Instance) describeControllers(name policy.Direction, plan *shaper.Plan, described *control.Direction) {
	for i := range plan.Policy().Classes {
		class := &described.Class
		if i > 0 {
			class = &described.Classes[i-1]
		}
		class.RateSetBy = in.controllers.SetBy(name, plan.ID(i)).String()
	}
}
