package daemon

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"sluice/internal/daemon/instance"
	"sluice/internal/daemon/statefile"
)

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
	s.poolName, s.quotas = store.Names.Usual, instance.NewSharedQuotas(store.Names.Usual, store, s.log)
	return func() {
		s.quotas.Close()
		_ = store.Close() // only a lock
	}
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
