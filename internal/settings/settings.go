// Package settings joins a configuration file and policy flags into the
// policy of each direction, in the same way for every command, and puts a
// policy, or a change of policy, into words.
package settings

import (
	"cmp"

	"sluice/policy"
)

// Settings is a configuration with flags laid over it. It is a value: no method changes it.
type Settings struct {
	Config     policy.Config      // the file's, with the flags applied
	Directions []policy.Direction // those to be shaped

	file           policy.Config      // with the changes to its classes
	flags          [2]flagValues      // by direction
	flagged        []policy.Direction // those that a flag applies to if it names none
	ownIngressRate bool               // --ingress-rate was given
}

// Load reads the request's file, if it has one, and applies its flags.
func Load(r Request) (Settings, error) {
	var s Settings
	if r.Class != "" {
		return s, errClassWithFile
	}
	if r.ConfigFile != "" {
		file, err := policy.Load(r.ConfigFile)
		if err != nil {
			return s, err
		}
		s.file = *file
		s.file.AllowUnknownUsers = r.AllowUnknownUsers
	}
	named, err := ParseDirections(cmp.Or(r.Direction, s.file.Option("direction")))
	if err != nil {
		return s, err
	}
	if s.Directions, err = chooseDirections(&s.file, r, named); err != nil {
		return s, err
	}
	if s.file.AllowNoLimit = onlyWatches(&s.file, r); s.file.AllowNoLimit && named == nil {
		s.Directions, named = Both, Both
	}
	// A file's two directions differ on purpose, so a flag is for the first unless told otherwise.
	if s.flagged = s.Directions; named == nil && r.ConfigFile != "" {
		s.flagged = s.Directions[:1]
	}
	r.Direction = ""
	if s, err = s.With(r); err == nil {
		s.Config.ReadTraces()
	}
	return s, err
}
