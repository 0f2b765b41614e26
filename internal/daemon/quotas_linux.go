package daemon

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"sluice/internal/daemon/adaptive"
	"sluice/internal/daemon/controllers"
	"sluice/internal/daemon/device"
	"sluice/internal/daemon/ifname"
	"sluice/internal/daemon/instance"
	"sluice/internal/daemon/statefile"
	"sluice/internal/settings"
	"sluice/policy"
)

// parts returns what an interface's instance is started with. The store may be nil.
func (s *Supervisor) parts(link device.Link, dev string, first settings.Settings, log *slog.Logger, store *statefile.File) (device.Link, instance.Options) {
	options := instance.Options{
		Dev: ifname.Main(dev), Settings: first, Resolve: s.resolve, Workers: &s.workers, Log: log,
		Parts: controllers.Parts{Budgets: s.budgets, NewProber: adaptive.NewProber},
	}
	if store != nil {
		options.Store, options.SharedQuotas = store, s.quotas
	}
	if s.options.DryRun {
		return instance.DryRun(link, options)
	}
	return link, options
}

// resolve adds the warnings and refusals that depend on how the daemon was started.
func (s *Supervisor) resolve(next settings.Settings, mtu int) ([]*policy.Policy, []string, error) {
	o := &s.options
	mayLockOut := !o.DryRun && o.Netns == "" && o.Exec == nil
	policies, warnings, err := next.ResolveOn(mtu, mayLockOut)
	return policies, append(settings.MetricsWarnings(policies, o.MetricsLimit()), warnings...), cmp.Or(err, s.budgets.Check(next))
}

// shareQuotas makes each quota_name one quota for all the daemon's interfaces, and returns what ends that.
// Pods keep theirs apart: they belong to different tenants, and none may use up another's.
func (s *Supervisor) shareQuotas() (end func()) {
	if s.options.Name == "" || s.options.Pods != nil {
		return func() {}
	}
	name := s.options.Name
	if name == fmt.Sprint("run-", os.Getpid()) { // it was given none, and the next start will have another
		name = statefile.Digest(strings.Join(slices.Sorted(slices.Values(s.options.Devs)), " "))
	}
	store := s.stateFile("daemon:"+name, "") // no interface's name has a colon
	s.poolName, s.quotas = store.Names.Usual, controllers.NewSharedQuotas(store.Names.Usual, store, s.log)
	return func() {
		s.quotas.Close()
		_ = store.Close() // only a lock
	}
}

// quotaFile returns nil for an exec, whose quota ends with it.
func (s *Supervisor) quotaFile(of Interface) *statefile.File {
	if s.options.Exec != nil {
		return nil
	}
	return s.stateFile(ifname.Main(of.Dev), of.tenant(), append([]string{of.Dev}, ifname.All(of.Dev)...)...)
}

func (s *Supervisor) stateFile(name, tenant string, otherNames ...string) *statefile.File {
	return &statefile.File{Dir: s.options.StateDir(), Names: s.namespace.Names(name, tenant, otherNames...), Pool: s.poolName, ReadOnly: s.options.DryRun}
}

// tenant tells a pod from an earlier one whose link had the same name.
func (i Interface) tenant() string {
	if len(i.Labels) == 0 {
		return ""
	}
	return fmt.Sprint(i.Labels) // in the order of their keys
}
