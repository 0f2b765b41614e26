package settings

import (
	"fmt"
	"slices"
	"strings"

	"sluice/policy"
)

// UsualMTU stands in where there is no interface to ask.
const UsualMTU = 1500

// Resolve returns the policy of each of the Directions.
func (s Settings) Resolve(mtu int) ([]*policy.Policy, error) {
	policies := make([]*policy.Policy, len(s.Directions))
	for i, d := range s.Directions {
		if known := s.resolved[d]; known != nil && known.MTU == mtu {
			policies[i] = known
			continue
		}
		var err error
		if policies[i], err = s.Config.Resolve(d, mtu); err != nil {
			return nil, err
		}
	}
	return policies, nil
}

// Reusing spares Resolve each direction that has not changed since the earlier settings gave those policies.
// With thousands of subscribers, that is half the work of changing one.
func (s Settings) Reusing(earlier Settings, policies []*policy.Policy) Settings {
	for _, p := range policies {
		if s.Config.SameFor(p.Direction, &earlier.Config) {
			s.resolved[p.Direction] = p
		}
	}
	return s
}

// ResolveLive is ResolveOn for the kind of interface that the file names.
func (s Settings) ResolveLive(mtu int) (policies []*policy.Policy, warnings []string, err error) {
	return s.ResolveOn(mtu, s.Config.Option("tun") == "" && !strings.EqualFold(s.Config.Option("dry-run"), "true"))
}

// ResolveOn is Resolve for a real link, and also returns every warning. Nobody is locked out by a dry run or a test interface.
func (s Settings) ResolveOn(mtu int, mayLockOut bool) (policies []*policy.Policy, warnings []string, err error) {
	if policies, err = s.Resolve(mtu); err != nil {
		return nil, nil, err
	}
	if mayLockOut {
		warnings = lockOutWarnings(policies)
	}
	for _, p := range policies {
		live, err := p.CheckLive()
		if err != nil {
			return nil, nil, err
		}
		warnings = slices.Concat(warnings, p.Warnings, live)
	}
	for _, d := range Both {
		if s.Config.Has(d) && !slices.Contains(s.Directions, d) {
			warnings = append(warnings, fmt.Sprintf("[%v] is neither checked nor used, because the direction is %v", d, s.Directions[0]))
		}
	}
	return policies, Distinct(warnings), nil
}

// Distinct leaves out the warnings that repeat, as those about a file do that both directions read.
func Distinct(warnings []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(warnings, func(warning string) bool {
		repeats := seen[warning]
		seen[warning] = true
		return repeats
	})
}
