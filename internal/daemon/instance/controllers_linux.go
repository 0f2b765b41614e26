package instance

import (
	"sync"
	"time"

	"sluice/internal/controller"
	"sluice/internal/nudge"
	"sluice/shaper"
)

const (
	// usageInterval is how often quotas are counted, so about how late one can bite.
	usageInterval = 40 * time.Millisecond
	// clockInterval is how soon a schedule follows a clock that was stepped, or a suspend. Timers notice neither.
	clockInterval = time.Second
)

// epoch keeps all instances in step, so that they share their wake-ups and their running time.
var epoch = time.Now()

func (in *Instance) prepareControllers(options Options) {
	if in.wallClock = options.WallClock; in.wallClock == nil {
		in.wallClock = time.Now
	}
	in.replanned, in.stopped = make(chan struct{}, 1), make(chan struct{})
	in.stop = sync.OnceFunc(func() { close(in.stopped) })
	in.prepareQuotas(options)
}

// startControllers gives the engines their first rates, before the loops run.
func (in *Instance) startControllers() {
	in.mu.Lock() // the saver may be running
	defer in.mu.Unlock()
	var plans []*shaper.Plan
	for _, d := range in.directions {
		plans = append(plans, d.engine.Plan())
	}
	in.followPlans(plans)
	for _, d := range in.directions {
		d.loop.control(in.controllers.Changes(d.name))
	}
}

// runControllers serves schedules and quotas until the instance stops. While there are none, it sleeps.
func (in *Instance) runControllers() {
	timer := time.NewTimer(shaper.Never)
	for {
		select {
		case <-in.stopped:
			return
		case <-in.replanned:
		case <-timer.C:
		}
		in.mu.Lock()
		timer.Reset(in.stepControllers())
		in.mu.Unlock()
	}
}

// stepControllers brings quotas and schedules up to date, and returns how long that lasts.
func (in *Instance) stepControllers() time.Duration {
	interval, hasQuotas := clockInterval, false
	for _, d := range in.directions {
		if !in.controllers.HasQuotas(d.name) {
			continue
		}
		if hasQuotas = true; d.hasNews(forQuotas) {
			if interval = usageInterval; d.loop.calls.call(d.loop.collectUsage) == nil {
				in.countUsage(d)
			}
		}
	}
	if hasQuotas && interval == clockInterval {
		in.workers.idleQuotas.watch(in)
	}
	longest := interval - time.Since(epoch)%interval
	in.advanceControllers()
	in.applyRates()
	if next := in.controllers.Next(); next != shaper.Never {
		return min(next-time.Since(epoch), longest)
	}
	return shaper.Never
}

func (in *Instance) advanceControllers() {
	in.controllers.Advance(in.wallClock(), time.Since(epoch))
}

// followPlans has the controllers take up the plans that the loops are about to run.
// The caller must hand each loop its direction's Changes together with its plan.
func (in *Instance) followPlans(plans []*shaper.Plan) {
	in.advanceControllers()
	in.controllers.Follow(plans...)
	in.mayHaveShared.Store(true)
	in.budgets.Follow(plans...)
	nudge.Send(in.replanned)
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
