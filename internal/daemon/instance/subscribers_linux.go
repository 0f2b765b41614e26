package instance

import (
	"sluice/internal/daemon/api"
	"sluice/internal/settings"
	"sluice/policy"
)

// moveRates makes a change in place if it is only to the rates of subscribers, and reports whether it was.
// The policies then lag behind the settings until the next that are installed, which have those rates written.
func (in *Instance) moveRates(next settings.Settings) (change api.Change, done bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	moved, count := make([]map[int]policy.Rate, len(in.policies)), 0
	for i, p := range in.policies {
		if moved[i], done = next.Config.MovedRates(&in.settings.Config, p); !done {
			return change, false
		}
		count += len(moved[i])
	}
	if count == 0 {
		return change, false
	}
	difference, err := in.controllers.MoveRates(moved)
	if err != nil {
		return change, false // an ordinary change then reports the loop that is stuck
	}
	in.settings, in.ratesMoved = next, true
	return api.Change{Difference: in.logChange(difference), Warnings: in.options.mode.noEffect(nil)}, true
}

// policiesInForce returns a function that gives the present policies with the rates that moveRates has set.
// The caller holds in.mu, but need not when it calls the function.
func (in *Instance) policiesInForce() func() []*policy.Policy {
	policies, lagging, written, mtu := in.policies, in.ratesMoved, in.settings, in.policyMTU
	return func() []*policy.Policy {
		if !lagging {
			return policies
		}
		if exact, err := written.Resolve(mtu); err == nil {
			return exact
		}
		return policies
	}
}
