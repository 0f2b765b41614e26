package instance

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"sluice/internal/controller"
	"sluice/internal/daemon/budgets"
	"sluice/internal/daemon/control"
	"sluice/internal/daemon/device"
	"sluice/internal/settings"
	"sluice/policy"
	"sluice/shaper"
)

// Options says how to shape a link.
type Options struct {
	Dev      string // its name, for probes to leave by
	Settings settings.Settings
	DryRun   bool
	// MetricsClasses is how many classes of a direction metrics show, or zero without metrics.
	MetricsClasses int
	// TestInterface is set if the link is not one that somebody may be logged in over.
	TestInterface bool
	Log           *slog.Logger
	Workers       *Workers         // those of the process, if its links may share a device
	Store         Store            // nil if quotas are to start from zero each time
	SharedQuotas  *SharedQuotas    // nil if its named quotas are its own
	Budgets       *budgets.Server  // nil without a budget_server
	WallClock     func() time.Time // nil for the host's
}

// Instance shapes one interface. Its methods are safe for concurrent use, and
// none waits longer than callTimeout for a loop that is stuck.
type Instance struct {
	dev            string
	link           device.Link
	log            *slog.Logger
	dryRun         bool
	mayLockOut     bool
	metricsClasses int
	loops          []*loop
	directions     []*direction // in the order of settings.Directions
	workers        *Workers

	wallClock func() time.Time
	replanned chan struct{} // wakes the controllers
	stopped   chan struct{}
	stop      func() // closes stopped

	savers        []*saver    // its own, and then that of any shared quotas
	mayHaveShared atomic.Bool // since those were last saved

	// mu guards what follows, the directions, and the right to call a loop. No loop ever takes it.
	mu         sync.Mutex
	settings   settings.Settings
	policies   []*policy.Policy // of each of the directions
	ratesMoved bool             // by moveRates, since the policies were installed
	policyMTU  int              // the last that the policies were resolved for
	state      device.State

	spares spares

	freedBuffers atomic.Bool
	controllers  controller.Set
	follower     *follower // nil unless a rate follows the link

	budgetServer *budgets.Server
	budgets      *budgets.Members

	linkWarnings []string // the last that the link gave
	linkAskedAt  time.Time
}

// direction is one that is shaped, as seen from outside its loop.
type direction struct {
	name     policy.Direction
	loop     *loop
	port     device.Port
	engine   *shaper.Shaper // only for the methods that any goroutine may call
	fastPath device.FastPath
	spares   *spares // the instance's
	sampler  sampler
	losses   lossLog
	usedUp   usedUpLog
	unlisted unlistedLog

	fastPathErr error // why the last leaves less in the kernel than it might; each reason is logged once

	asked     *device.Extras // what gathered is the port's answer to; nil if it has been told otherwise since
	gathered  device.Extras
	capturing atomic.Int32 // readers that want the context
}

// Start returns once packets are being shaped, with the policy that they are under. The link
// is from then on the instance's to close, even if Start fails. An error in the settings is a control.Refusal.
func Start(link device.Link, options Options) (*Instance, control.Change, error) {
	in := &Instance{dev: options.Dev, link: link, log: options.Log, dryRun: options.DryRun, settings: options.Settings, state: link.State()}
	in.workers = cmp.Or(options.Workers, new(Workers))
	in.prepareControllers(options)
	in.prepareBudgets(options)
	in.metricsClasses = options.MetricsClasses
	in.mayLockOut = !options.DryRun && !options.TestInterface
	policies, warnings, err := in.resolve(in.settings, in.state.MTU)
	if in.policies, in.policyMTU = policies, in.state.MTU; err == nil {
		err = in.prepareContext(policies)
	}
	if err != nil {
		return nil, control.Change{}, cmp.Or(link.Close(), error(control.Refusal{Err: err}))
	}
	warnings = append(in.loadUsage(policies), warnings...)
	if err := in.startLoops(); err != nil {
		return nil, control.Change{}, cmp.Or(in.Stop(), err)
	}
	if err := in.startFollower(); err != nil {
		return nil, control.Change{}, cmp.Or(in.Stop(), err)
	}
	warnings = append(in.warn(warnings), in.warnOfLink()...)
	if !in.state.Shaping {
		in.log.Warn("shaping is off", "reason", in.state.Reason)
	}
	go in.runControllers()
	go link.Watch(context.Background(), in.linkChanged) // until the link is closed
	return in, control.Change{Policy: settings.Summary(policies), Warnings: warnings}, nil
}

// startLoops starts one for each port. A test interface needs one even for a direction that it does not shape.
func (in *Instance) startLoops() (err error) {
	defer func() { // after a failure too, since Stop needs their answers
		in.startControllers()
		for _, l := range in.loops {
			in.mu.Lock()
			err = cmp.Or(err, l.calls.call(l.start))
			in.mu.Unlock()
		}
	}()
	var byDirection [2]*policy.Policy
	for _, p := range in.policies {
		byDirection[p.Direction] = p
	}
	for _, name := range settings.Both {
		port := in.link.Port(name)
		if port == nil {
			continue
		}
		w, err := in.workers.acquire(port)
		if err != nil {
			return err
		}
		l := newLoop(w, port, byDirection[name], in.dryRun)
		if l.engine != nil {
			d := &direction{spares: &in.spares, name: name, loop: l, port: port, engine: l.engine}
			l.fastPath = in.nextFastPath(d, l.engine.Plan())
			in.directions = append(in.directions, d)
		}
		in.loops = append(in.loops, l)
	}
	return nil
}

// Stop sends on what is queued and closes the link. It empties the queues
// before it ends steering, so that no new packet overtakes a waiting one.
func (in *Instance) Stop() error {
	defer in.savers[0].stop()
	if err := in.stopLoops(); err != nil {
		// Closing descriptors under a loop is unsafe. The kernel undoes the steering when the process ends.
		return fmt.Errorf("cannot stop cleanly: %w", err)
	}
	return in.link.Close()
}

func (in *Instance) stopLoops() (err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	defer in.stop()
	in.useFollower(nil, nil)
	in.budgets.Leave()
	for _, l := range in.loops {
		err = cmp.Or(err, l.calls.call(l.stopShaping))
	}
	for _, d := range in.directions {
		if d.loop.calls.wait() == nil {
			in.countUsage(d)
		}
	}
	in.controllers.Leave()
	for _, l := range in.loops {
		if l.awaitBacklog() == nil {
			_ = l.calls.call(l.leave) // the next call says so too
		}
	}
	in.link.Pause()
	for _, l := range in.loops {
		failure := l.calls.call(l.stop)
		if l.calls.stopped = true; failure == nil {
			failure = in.workers.release(l.worker)
		}
		err = cmp.Or(err, failure)
	}
	return err
}

// linkChanged follows the interface.
func (in *Instance) linkChanged(state device.State) {
	in.mu.Lock()
	defer in.mu.Unlock()
	before := in.state
	in.state = state
	switch {
	case !state.Shaping && (before.Shaping || state.Reason != before.Reason):
		in.log.Warn("shaping is off", "reason", state.Reason)
	case state.Shaping && !before.Shaping:
		in.log.Info("shaping has resumed")
	}
	if state.MTU != before.MTU {
		in.log.Info("the MTU has changed", "mtu", state.MTU)
	}
	in.followMTU()
}

// warnOfLink logs and returns what the link has newly found that it cannot do. It asks at most once in lossLogInterval.
func (in *Instance) warnOfLink() []string {
	if time.Since(in.linkAskedAt) < lossLogInterval {
		return nil
	}
	known := in.linkWarnings
	in.linkWarnings, in.linkAskedAt = in.link.Warnings(), time.Now()
	return in.warn(slices.DeleteFunc(slices.Clone(in.linkWarnings), func(w string) bool { return slices.Contains(known, w) }))
}

// warn logs a screenful of warnings, and returns those.
func (in *Instance) warn(warnings []string) []string {
	warnings = settings.Abridge(warnings)
	for _, warning := range warnings {
		in.log.Warn(warning)
	}
	return warnings
}
