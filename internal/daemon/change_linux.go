package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sluice/internal/daemon/api"
	"sluice/internal/daemon/ifname"
	"sluice/internal/nudge"
	"sluice/internal/settings"
	"sluice/policy"
)

// loadTimeout keeps a file server that has died from holding up every later change.
const loadTimeout = 20 * time.Second

// Set changes what the request names. A file replaces the whole policy, and is what later reloads read.
func (i *iface) Set(ctx context.Context, request settings.Request) (api.Change, error) {
	if request.ResetQuota {
		return i.resetQuota(request)
	}
	return i.change(ctx, request.Force, func() (settings.Settings, *settings.Request, error) {
		if request.ConfigFile == "" {
			next, err := i.settings.With(request)
			return next, i.request.Load(), err
		}
		next, err := i.load(ctx, request, request.Force)
		return next, &request, err
	})
}

func (i *iface) resetQuota(request settings.Request) (api.Change, error) {
	directions, err := settings.ParseDirections(cmp.Or(request.Direction, "both"))
	if err != nil {
		return api.Change{}, api.Refusal{Err: err}
	}
	defer i.daemon.snapshots.Invalidate()
	in, err := i.running()
	if err != nil {
		return api.Change{}, err
	}
	return in.ResetQuota(directions, request.Class)
}

// Reload reads the file again. Flags given with it still override it; changes made by Set do not.
func (i *iface) Reload(ctx context.Context, force bool) (api.Change, error) {
	return i.change(ctx, force, func() (settings.Settings, *settings.Request, error) {
		request := i.request.Load()
		if request.ConfigFile == "" && i.Adjust == nil { // a pod has its own limits to go back to
			return i.settings, request, errors.New("there is no file to reload, since the daemon was started with flags; use \"sluice set\"")
		}
		next, err := i.load(ctx, *request, force)
		return next, request, err
	})
}

// change waits for its turn, then puts in force the settings that build returns, with the request for later reloads.
func (i *iface) change(ctx context.Context, force bool, build func() (settings.Settings, *settings.Request, error)) (change api.Change, err error) {
	select {
	case i.changing <- struct{}{}:
		defer func() { <-i.changing }()
	case <-ctx.Done():
		return change, ctx.Err()
	}
	defer i.daemon.snapshots.Invalidate()
	var next settings.Settings
	var request *settings.Request
	if err = i.adjustOnce(); err == nil {
		next, request, err = build()
	}
	if err == nil {
		err = i.check(next)
	}
	if err == nil && !force {
		err = i.checkLockOut(ctx, next)
	}
	if err != nil {
		err = api.Refusal{Err: err}
	} else {
		change, err = i.apply(next)
	}
	if err != nil {
		i.refusedChanges.Add(1)
		i.log.Error("change refused; the old policy stays", "reason", err)
		return change, err
	}
	i.settings = next
	i.request.Store(request)
	i.changes.Add(1)
	return change, nil
}

// apply puts settings in force. Without an instance it only checks them, and they may be what lets one start.
func (i *iface) apply(next settings.Settings) (api.Change, error) {
	if in := i.instance.Load(); in != nil {
		return in.Change(next)
	}
	policies, err := next.Resolve(settings.UsualMTU)
	if err != nil {
		return api.Change{}, api.Refusal{Err: err}
	}
	change := api.Change{Policy: settings.Summary(policies)}
	if i.failure.Load() != nil {
		change.Warnings = []string{"the policy is kept for when the interface can be shaped: " + i.reason()}
	}
	nudge.Send(i.retry)
	return change, nil
}

func (i *iface) adjust(daemons settings.Settings) (settings.Settings, error) {
	if i.Adjust == nil {
		return daemons, nil
	}
	return i.Adjust(daemons)
}

// adjustOnce lays the interface's own policy over the one that it started from. The caller holds changing.
func (i *iface) adjustOnce() error {
	if i.adjusted {
		return nil
	}
	adjusted, err := i.adjust(i.settings)
	if err == nil {
		i.settings, i.adjusted = adjusted, true
	}
	return err
}

// resolve adds the warnings and refusals that depend on how the daemon was started.
func (s *Supervisor) resolve(next settings.Settings, mtu int) ([]*policy.Policy, []string, error) {
	policies, warnings, err := next.ResolveOn(mtu, s.mayLockOut() && s.options.Netns == "")
	return policies, append(settings.MetricsWarnings(policies, s.options.MetricsLimit()), warnings...), cmp.Or(err, s.budgets.Check(next))
}

// load reads a file, and checks that it asks for nothing that only a start can give.
func (i *iface) load(ctx context.Context, request settings.Request, force bool) (settings.Settings, error) {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	next, err := settings.LoadAgain(ctx, request)
	if err == nil {
		next, err = i.adjust(next)
	}
	if err == nil && !force {
		err = i.settings.CheckRemovals(next)
	}
	if err != nil {
		return next, err
	}
	if !slices.Equal(next.Directions, i.settings.Directions) {
		return next, fmt.Errorf("the daemon shapes %v, but the new policy is for %v; changing directions needs a restart", i.settings.Directions, next.Directions)
	}
	start, err := settings.ReadStart(&next.Config, i.daemon.options.StartFlags)
	if start.Dev != i.daemon.options.Dev && slices.Contains(ifname.All(i.daemon.options.Dev), start.Dev) {
		start.Dev = i.daemon.options.Dev
	}
	if key := i.daemon.options.Difference(start); err == nil && key != "" {
		err = fmt.Errorf("%s is not what the daemon was started with; changing it needs a restart", key)
	}
	return next, err
}
