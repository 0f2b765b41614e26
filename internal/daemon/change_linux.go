package daemon

import (
	"errors"
	"fmt"
	"slices"

	"sluice/internal/daemon/control"
	"sluice/internal/settings"
	"sluice/policy"
	"sluice/tun"
)

// Set changes what the request names. A file replaces the whole policy, and is what later reloads read.
func (d *daemon) Set(request settings.Request) (control.Change, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if request.ConfigFile == "" {
		return d.change(d.settings.With(request))
	}
	change, err := d.change(d.load(request))
	if err == nil {
		d.request = request
	}
	return change, err
}

// Reload reads the file again. Flags given with it still override it; changes made by Set do not.
func (d *daemon) Reload() (control.Change, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.request.ConfigFile == "" {
		return d.change(d.settings, errors.New("there is no file to reload, since the daemon was started with flags; use \"sluice set\""))
	}
	return d.change(d.load(d.request))
}

func (d *daemon) load(request settings.Request) (settings.Settings, error) {
	next, err := settings.Load(request)
	if err != nil {
		return next, err
	}
	if !slices.Equal(next.Directions, d.settings.Directions) {
		return next, fmt.Errorf("the daemon shapes %v, but the new policy is for %v; changing directions needs a restart", d.settings.Directions, next.Directions)
	}
	start, err := settings.ReadStart(&next.Config, d.options.StartFlags)
	if key := d.options.Difference(start); err == nil && key != "" {
		err = fmt.Errorf("%s is not what the daemon was started with; changing it needs a restart", key)
	}
	return next, err
}

// change takes the result of building new settings. Both directions are checked before either is touched.
func (d *daemon) change(next settings.Settings, err error) (control.Change, error) {
	var policies []*policy.Policy
	var warnings []string
	if err == nil {
		policies, warnings, err = next.ResolveLive(d.state.MTU)
	}
	if err != nil {
		d.refusedChanges++
		d.log.Error("change refused; the old policy stays", "reason", err)
		return control.Change{}, control.Refusal{Err: err}
	}
	if err := d.install(policies); err != nil {
		return control.Change{}, err
	}
	d.settings = next
	d.changes++
	d.log.Info("policy changed")
	d.warn(warnings)
	return control.Change{Policy: settings.Describe(policies), Warnings: warnings}, nil
}

func (d *daemon) install(policies []*policy.Policy) error {
	for i, lane := range d.lanes {
		next := d.newShortcut(lane, policies[i])
		if err := d.post(lane, func(l *loop) { l.update(policies[i], next) }); err != nil {
			return err
		}
		lane.policy, lane.shortcut = policies[i], next.Shortcut
	}
	return nil
}

func (d *daemon) warn(warnings []string) {
	for _, warning := range warnings {
		d.log.Warn(warning)
	}
}

// linkChanged follows the interface. Defaults that depend on the MTU follow it too.
func (d *daemon) linkChanged(state tun.State) {
	d.mu.Lock()
	defer d.mu.Unlock()
	before := d.state
	d.state = state
	switch {
	case !state.Shaping && (before.Shaping || state.Reason != before.Reason):
		d.log.Warn("shaping is off", "reason", state.Reason)
	case state.Shaping && !before.Shaping:
		d.log.Info("shaping has resumed")
	}
	if state.MTU == before.MTU {
		return
	}
	d.log.Info("the MTU has changed", "mtu", state.MTU)
	policies, err := d.settings.Resolve(state.MTU)
	if err == nil {
		err = d.install(policies)
	}
	if err == nil {
		_, _, err = d.settings.ResolveLive(state.MTU)
	}
	if err != nil {
		d.log.Warn("the policy does not suit the new MTU", "reason", err)
	}
}
