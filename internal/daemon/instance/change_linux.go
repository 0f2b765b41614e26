package instance

import (
	"cmp"
	"fmt"
	"strings"
	"sync"

	"sluice/internal/controller"
	"sluice/internal/daemon/control"
	"sluice/internal/daemon/device"
	"sluice/internal/settings"
	"sluice/policy"
	"sluice/shaper"
)

// Change puts new settings in force for every direction, or after an error for none.
// They must be for the same directions. An error in them is a control.Refusal.
func (in *Instance) Change(next settings.Settings) (control.Change, error) {
	if change, done := in.moveRates(next); done {
		return change, nil
	}
	in.mu.Lock()
	mtu := in.state.MTU
	in.mu.Unlock()
	// Unlocked, so that status need not wait. If the MTU moves meanwhile, Sample catches up.
	policies, warnings, err := in.resolve(next, mtu)
	if err != nil {
		return control.Change{}, control.Refusal{Err: err}
	}
	warnings = append(in.loadUsage(policies), warnings...)

	in.mu.Lock()
	before, inForce := in.policies, in.policiesInForce()
	if err = in.install(policies); err == nil {
		in.settings, in.policyMTU = next, mtu
		warnings = append(in.warnOfNoEffect(before), warnings...)
	}
	in.mu.Unlock()
	if err != nil {
		return control.Change{}, fmt.Errorf("nothing was changed: %w", err)
	}

	difference := in.logChange(settings.Difference(inForce(), policies))
	return control.Change{Policy: settings.Summary(policies), Difference: difference, Warnings: in.warn(warnings)}, nil
}

// logChange returns the difference as it has logged it.
func (in *Instance) logChange(difference []string) []string {
	if len(difference) == 0 {
		difference = []string{control.NoDifference}
	}
	in.log.Info("policy changed", "changes", strings.Join(difference, " | "))
	return difference
}

// warnOfNoEffect says where the change that has just replaced the policies before does nothing for now.
func (in *Instance) warnOfNoEffect(before []*policy.Policy) (warnings []string) {
	if in.dryRun {
		return []string{"this is a dry run, so traffic is only counted; to shape it, stop the daemon and start one without --dry-run or dry_run"}
	}
	for i, d := range in.directions {
		earlier := sync.OnceValue(func() map[string][2]policy.Rate { // few policies have a controller
			rates := map[string][2]policy.Rate{}
			for _, c := range before[i].Classes {
				rates[c.Path] = [2]policy.Rate{c.Meter.Rate, c.Pace}
			}
			return rates
		})
		plan := d.engine.Plan()
		for index := range plan.Policy().Classes {
			by := in.controllers.SetBy(d.name, plan.ID(index))
			if by == controller.Policy || by == controller.Budget { // a budget's rate is in force as its total
				continue
			}
			c, moved := &plan.Policy().Classes[index], in.controllers.Moved(d.name, plan.ID(index))
			written := cmp.Or(c.Meter.Rate, c.Pace)
			if earlier()[c.Path] == [2]policy.Rate{c.Meter.Rate, c.Pace} || written.IsZero() || written.IsUnlimited() || moved.PerSecond() == written.PerSecond() {
				continue
			}
			where, holder := d.name.String(), "the "+by.String()
			if index > 0 {
				where += " class " + c.Name
			}
			if by == controller.Adaptive {
				holder += " rate"
			}
			cause := fmt.Sprintf("%s holds it at %v", holder, moved)
			if moved.IsZero() {
				cause = "its quota is used up"
			}
			warnings = append(warnings, fmt.Sprintf("%s: %v is not in force now, since %s", where, written, cause))
		}
	}
	return warnings
}

// resolve adds the warnings that depend on the daemon.
func (in *Instance) resolve(s settings.Settings, mtu int) ([]*policy.Policy, []string, error) {
	policies, warnings, err := s.ResolveOn(mtu, in.mayLockOut)
	warnings, err = append(warnings, in.budgetWarnings(policies)...), cmp.Or(err, in.budgetServer.Check(s))
	return policies, append(settings.MetricsWarnings(policies, in.metricsClasses), warnings...), err
}

// update is a new policy for one loop, with all that can be worked out beforehand.
type update struct {
	plan     *shaper.Plan
	fastPath device.FastPath
	wakeups  wakeups
	changes  controller.Changes // the rates that are not as written
}

// install changes every direction or none. Only its first steps, in which the link serves each key and
// each loop shows that it is alive, can fail. A loop that sticks after that finds its update waiting when it wakes.
func (in *Instance) install(policies []*policy.Policy) error {
	defer in.gather()
	if err := in.prepareContext(policies); err != nil {
		return control.Refusal{Err: err}
	}
	for _, d := range in.directions {
		// This also empties the counters that the next fast path will take over.
		if err := d.loop.calls.call(d.loop.collectUsage); err != nil {
			return err
		}
		in.countUsage(d)
	}
	follower, err := in.nextFollower(policies)
	if err != nil {
		return control.Refusal{Err: err}
	}
	updates, plans := make([]update, len(policies)), make([]*shaper.Plan, len(policies))
	for i, d := range in.directions {
		plans[i] = d.engine.Prepare(policies[i])
		updates[i] = update{plan: plans[i], fastPath: in.nextFastPath(d, plans[i]), wakeups: wakeupsFor(policies[i])}
	}
	in.followPlans(plans)
	in.useFollower(follower, policies)
	for i, d := range in.directions {
		updates[i].changes = in.controllers.Changes(d.name)
		d.loop.calls.post(func() { d.loop.apply(updates[i]) })
	}
	in.policies, in.ratesMoved = policies, false
	for _, d := range in.directions {
		if err := d.loop.calls.wait(); err != nil {
			in.log.Warn("the change takes effect when the packet loop answers again", "direction", d.name.String())
		}
	}
	return nil
}

// nextFastPath prepares the one for a direction's next plan. Without one, the engine exempts the same packets.
func (in *Instance) nextFastPath(d *direction, plan *shaper.Plan) device.FastPath {
	var err error
	if d.fastPath, err = d.port.NewFastPath(plan, d.fastPath); err != nil && err.Error() != fmt.Sprint(d.fastPathErr) {
		in.log.Warn("packets that could stay in the kernel will pass through the daemon", "direction", d.name.String(), "reason", err)
	}
	d.fastPathErr = err
	return d.fastPath
}

// followMTU has the defaults that depend on the MTU follow it.
func (in *Instance) followMTU() {
	mtu := in.state.MTU
	if mtu == in.policyMTU {
		return
	}
	policies, err := in.settings.Resolve(mtu)
	if err == nil {
		if in.install(policies) != nil {
			return // Sample tries again
		}
		_, _, err = in.settings.ResolveLive(mtu)
	}
	if in.policyMTU = mtu; err != nil {
		in.log.Warn("the policy does not suit the new MTU", "reason", err)
	}
}

// apply is the loop's part of a change.
func (l *loop) apply(u update) {
	now := l.now()
	l.sendDue(now)
	l.countFastPath()
	l.engine.Apply(now, u.plan)
	u.changes.Apply(now, l.engine)
	l.window.follow(u.plan)
	l.formerFastPath, l.fastPath, l.wakeups = l.fastPath, u.fastPath, u.wakeups
	l.worker.mergeWakeups()
	l.news.post()
	l.chooseFastPath()
}
