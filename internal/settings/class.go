package settings

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"sluice/policy"
)

// withClass lays flags over one class. As elsewhere, a flag that names no direction is for
// those that the first command line's were for; but it follows a class that only the other has.
func (s Settings) withClass(r Request, named []policy.Direction) (Settings, error) {
	done, err := false, error(nil)
	if len(named) != 1 {
		done, err = s.setBothWays(r)
	}
	switch {
	case done:
	case named != nil:
		err = s.setClass(named, r)
	default:
		if err = s.setClass(s.flagged, r); err != nil && s.setClass(s.Directions, r) == nil {
			err = nil
		}
	}
	if err == nil && r.IngressRate != "" {
		err = s.file.SetClass(policy.Ingress, r.Class, "ingress_rate", r.IngressRate)
	}
	return s, err
}

// setBothWays reports whether the class is a top-level one, and if so changes it in both directions.
func (s *Settings) setBothWays(r Request) (done bool, err error) {
	for _, key := range slices.Sorted(maps.Keys(r.Values)) {
		if done, err = s.file.SetBothWays(r.Class, key, r.Values[key]); !done || err != nil {
			break
		}
	}
	return done, err
}

// setClass is content if any of the directions has the class.
func (s *Settings) setClass(directions []policy.Direction, r Request) error {
	errs := make([]error, len(directions))
	for i, d := range directions {
		for _, key := range slices.Sorted(maps.Keys(r.Values)) {
			errs[i] = cmp.Or(errs[i], s.file.SetClass(d, r.Class, key, r.Values[key]))
		}
	}
	if slices.Contains(errs, nil) {
		return nil
	}
	return errs[0]
}

var errClassWithFile = errors.New("--config replaces the whole policy, and --class changes one class; give only one of them")

// CheckRemovals refuses next if it lacks over half of the subscribers. That is likelier a
// failed export, or a file still being written, than a decision.
func (s Settings) CheckRemovals(next Settings) error {
	gone := map[string]struct{}{}
	for name := range s.Config.Subscribers() {
		gone[name] = struct{}{}
	}
	all := len(gone)
	for name := range next.Config.Subscribers() {
		delete(gone, name)
	}
	if 2*len(gone) > all {
		return fmt.Errorf("this would remove %d of the %d subscribers; check that the file is whole, and if it is meant add --force", len(gone), all)
	}
	return nil
}
