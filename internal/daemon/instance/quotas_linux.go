package instance

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"sluice/internal/controller"
	"sluice/internal/daemon/control"
	"sluice/internal/nudge"
	"sluice/policy"
	"sluice/shaper"
)

const mostListedAddresses = 100

// SharedQuotas are the named quotas that the instances of one daemon draw on together.
type SharedQuotas struct {
	pool  *controller.Pool
	saver *saver
}

// NewSharedQuotas returns those that are kept in a store of that name.
func NewSharedQuotas(name string, store Store, log *slog.Logger) *SharedQuotas {
	pool := controller.NewPool(name)
	return &SharedQuotas{pool, newSaver(store, pool, log)}
}

// Close saves them, after the last instance has stopped.
func (q *SharedQuotas) Close() { q.saver.stop() }

// ownLedger is the instance's controllers, for a caller that does not hold in.mu.
type ownLedger struct{ in *Instance }

func (l ownLedger) Restore(state controller.State) {
	l.in.mu.Lock()
	defer l.in.mu.Unlock()
	l.in.advanceControllers()
	l.in.controllers.Restore(state)
	nudge.Send(l.in.replanned)
}

func (l ownLedger) Unsaved() controller.State {
	l.in.mu.Lock()
	defer l.in.mu.Unlock()
	return l.in.controllers.Unsaved()
}

func (in *Instance) prepareQuotas(options Options) {
	own := newSaver(options.Store, ownLedger{in}, in.log)
	in.savers, in.controllers.Name = []*saver{own}, options.Dev
	shared := options.SharedQuotas
	if shared == nil {
		return
	}
	in.savers = append(in.savers, shared.saver)
	in.controllers.Join(shared.pool, func() { nudge.Send(in.replanned) })
	// A new policy may have moved usage to the pool, and a crash must not find it in neither file.
	own.first = func() (err error) {
		if in.mayHaveShared.Swap(false) {
			if err = shared.saver.save(); err != nil {
				in.mayHaveShared.Store(true)
			}
		}
		return err
	}
}

// usage is one report of an engine, on its way from the loop to the controllers.
type usage struct {
	id      shaper.ClassID
	address netip.Addr
	bytes   int64
}

// loadUsage reads the Store when the first quota appears, and returns what there is to warn of. The caller does not hold in.mu.
func (in *Instance) loadUsage(policies []*policy.Policy) (warnings []string) {
	hasQuota := func(p *policy.Policy) bool {
		return slices.ContainsFunc(p.Classes, func(c policy.Class) bool { return c.Quota != nil })
	}
	if slices.ContainsFunc(policies, hasQuota) {
		for _, s := range in.savers {
			warnings = append(warnings, s.start()...)
		}
	}
	return warnings
}

func (in *Instance) saveSoon() {
	for _, s := range in.savers {
		nudge.Send(s.soon)
	}
}

// collectUsage is the loop's part. What it gathers waits in the loop, so a call that times out loses nothing.
func (l *loop) collectUsage() {
	l.countFastPath()
	l.engine.CollectUsage(func(id shaper.ClassID, address netip.Addr, bytes int64) {
		l.usage = append(l.usage, usage{id, address, bytes})
	})
}

// countUsage hands the controllers what a loop has collected. It may only follow a call that succeeded.
func (in *Instance) countUsage(d *direction) {
	for _, u := range d.loop.usage {
		if !in.controllers.Count(d.name, u.id, u.address, u.bytes) {
			continue
		}
		if u.address.IsValid() {
			d.usedUp.addresses++
			continue
		}
		in.saveSoon()
		log, plan := in.log.With("direction", d.name.String()), d.engine.Plan()
		if index := plan.Index(u.id); index > 0 {
			log = log.With("class", plan.Policy().Classes[index].Name)
		}
		log.Warn("a quota is used up")
	}
	d.loop.usage = d.loop.usage[:0]
	if d.usedUp.addresses > 0 && time.Since(d.usedUp.loggedAt) >= lossLogInterval {
		in.log.Warn("addresses have used up their quotas", "direction", d.name.String(), "addresses", d.usedUp.addresses)
		d.usedUp = usedUpLog{loggedAt: time.Now()}
	}
}

// usedUpLog counts the addresses that have used up their own quotas since that was last logged.
type usedUpLog struct {
	addresses int
	loggedAt  time.Time
}

// ResetQuota renews the quota of a class, or with no name the direction's own, in those of the directions that have one.
func (in *Instance) ResetQuota(directions []policy.Direction, class string) (change control.Change, err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	paths, err := in.findQuotas(directions, class)
	if err != nil {
		return change, control.Refusal{Err: err}
	}
	in.stepControllers() // what was sent until now belongs to the old quota
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		in.controllers.Reset(name, paths[name])
		where := name.String()
		if class != "" {
			where += " class " + class
		}
		change.Difference = append(change.Difference, where+": the quota is renewed")
	}
	in.applyRates()
	in.saveSoon()
	in.log.Info("quota reset", "changes", strings.Join(change.Difference, " | "))
	return change, nil
}

// findQuotas returns the class's path in each of the directions where it has a quota. There is at least one.
func (in *Instance) findQuotas(directions []policy.Direction, class string) (map[policy.Direction]string, error) {
	paths, exists := map[policy.Direction]string{}, false
	var unknown error
	var others []string
	for _, p := range in.policies {
		if !slices.Contains(directions, p.Direction) {
			continue
		}
		path, err := "", error(nil)
		if class != "" {
			path, err = in.settings.Config.ClassPath(p.Direction, class)
		}
		exists, unknown = exists || err == nil, cmp.Or(unknown, err)
		for i := range p.Classes {
			switch c := &p.Classes[i]; {
			case c.Quota == nil:
			case err == nil && c.Path == path:
				paths[p.Direction] = path
			case i == 0:
				others = append(others, "the direction itself (without --class)")
			default:
				others = append(others, strconv.Quote(c.Path[1:]))
			}
		}
	}
	if len(paths) > 0 {
		return paths, nil
	}
	hint := "nothing has a quota"
	if others = slices.Compact(slices.Sorted(slices.Values(others))); len(others) > 0 {
		hint = "there is a quota to renew for " + strings.Join(others[:min(len(others), 5)], ", ")
	}
	switch {
	case class == "":
		return nil, fmt.Errorf("the direction has no quota of its own; %s", hint)
	case exists || unknown == nil:
		return nil, fmt.Errorf("class %.80q has no quota of its own; %s", class, hint)
	}
	return nil, fmt.Errorf("%w; %s", unknown, hint)
}

// quotaWarnings says why what quotas have used may be wrong.
func (in *Instance) quotaWarnings() (warnings []string) {
	for _, s := range in.savers {
		warnings = append(warnings, s.warnings()...)
	}
	if in.controllers.DoubtsClock() {
		warnings = append(warnings, "the host's clock is not set, so quotas go by the time that Sluice has run")
	}
	return warnings
}

func (in *Instance) describeQuota(name policy.Direction, id shaper.ClassID, asked *policy.Class) *control.Quota {
	if asked.Quota == nil {
		return nil
	}
	b := in.controllers.Balance(name, id, mostListedAddresses)
	if b == nil {
		return nil // a loop that was stuck still runs an earlier policy
	}
	q := &control.Quota{Name: asked.Quota.Name, Bytes: b.Bytes, UsedBytes: b.UsedBytes, UsedUp: b.UsedUp, Drops: asked.Quota.Over.IsZero(), Renews: b.Renews}
	if asked.Each != policy.Neither {
		q.Each = &control.EachQuota{Addresses: b.Addresses, UsedUp: b.AddressesUsedUp, Heaviest: make([]control.AddressUsage, len(b.Heaviest))}
		for i, a := range b.Heaviest {
			q.Each.Heaviest[i] = control.AddressUsage{Address: a.Address.String(), UsedBytes: a.Bytes}
		}
	}
	return q
}
