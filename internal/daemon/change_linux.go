package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sluice/internal/daemon/control"
	"sluice/internal/daemon/ifname"
	"sluice/internal/settings"
)

// loadTimeout keeps a file server that has died from holding up every later change.
const loadTimeout = 20 * time.Second

// Set changes what the request names. A file replaces the whole policy, and is what later reloads read.
func (s *service) Set(ctx context.Context, request settings.Request) (control.Change, error) {
	if request.ResetQuota {
		return s.resetQuota(request)
	}
	if request.Force && request.IsEmpty() {
		return s.reload(ctx, true)
	}
	return s.change(ctx, request.Force, func() (settings.Settings, *settings.Request, error) {
		if request.ConfigFile == "" {
			next, err := s.settings.With(request)
			return next, s.request.Load(), err
		}
		next, err := s.load(ctx, request, request.Force)
		return next, &request, err
	})
}

func (s *service) resetQuota(request settings.Request) (control.Change, error) {
	directions, err := settings.ParseDirections(cmp.Or(request.Direction, "both"))
	if err != nil {
		return control.Change{}, control.Refusal{Err: err}
	}
	in, err := s.running()
	if err != nil {
		return control.Change{}, err
	}
	return in.ResetQuota(directions, request.Class)
}

// Reload reads the file again. Flags given with it still override it; changes made by Set do not.
func (s *service) Reload(ctx context.Context) (control.Change, error) { return s.reload(ctx, false) }

func (s *service) reload(ctx context.Context, force bool) (control.Change, error) {
	return s.change(ctx, force, func() (settings.Settings, *settings.Request, error) {
		request := s.request.Load()
		if request.ConfigFile == "" && s.Adjust == nil { // a pod has its own limits to go back to
			return s.settings, request, errors.New("there is no file to reload, since the daemon was started with flags; use \"sluice set\"")
		}
		next, err := s.load(ctx, *request, force)
		return next, request, err
	})
}

// change waits for its turn, then puts in force the settings that build returns, with the request for later reloads.
func (s *service) change(ctx context.Context, force bool, build func() (settings.Settings, *settings.Request, error)) (change control.Change, err error) {
	select {
	case s.changing <- struct{}{}:
		defer func() { <-s.changing }()
	case <-ctx.Done():
		return change, ctx.Err()
	}
	defer putOffCollecting()()
	var next settings.Settings
	var request *settings.Request
	if err = s.adjustOnce(); err == nil {
		next, request, err = build()
	}
	if err == nil && s.check != nil {
		err = s.check(next)
	}
	if err == nil && !force {
		err = s.checkLockOut(ctx, next)
	}
	if err != nil {
		err = control.Refusal{Err: err}
	} else {
		change, err = s.apply(next)
	}
	if err != nil {
		s.refusedChanges.Add(1)
		s.log.Error("change refused; the old policy stays", "reason", err)
		return change, err
	}
	s.settings = next
	s.request.Store(request)
	s.changes.Add(1)
	return change, nil
}

// load reads a file, and checks that it asks for nothing that only a start can give.
func (s *service) load(ctx context.Context, request settings.Request, force bool) (settings.Settings, error) {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	next, err := settings.LoadAgain(ctx, request)
	if err == nil {
		next, err = s.adjust(next)
	}
	if err == nil && !force {
		err = s.settings.CheckRemovals(next)
	}
	if err != nil {
		return next, err
	}
	if !slices.Equal(next.Directions, s.settings.Directions) {
		return next, fmt.Errorf("the daemon shapes %v, but the new policy is for %v; changing directions needs a restart", s.settings.Directions, next.Directions)
	}
	start, err := settings.ReadStart(&next.Config, s.options.StartFlags)
	if start.Dev != s.options.Dev && slices.Contains(ifname.All(s.options.Dev), start.Dev) {
		start.Dev = s.options.Dev
	}
	if key := s.options.Difference(start); err == nil && key != "" {
		err = fmt.Errorf("%s is not what the daemon was started with; changing it needs a restart", key)
	}
	return next, err
}
