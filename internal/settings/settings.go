// Package settings joins a configuration file and policy flags into the
// policy of each direction, in the same way for every command.
package settings

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"sluice/policy"
)

// Both lists the two directions.
var Both = []policy.Direction{policy.Egress, policy.Ingress}

// Request is the policy part of a command line.
type Request struct {
	ConfigFile  string            `json:"config,omitempty"`
	Direction   string            `json:"direction,omitempty"`
	Values      map[string]string `json:"values,omitempty"` // by key; they override the file's
	IngressRate string            `json:"ingress_rate,omitempty"`
}

// IsEmpty reports whether the request says nothing of policy.
func (r Request) IsEmpty() bool {
	return r.ConfigFile == "" && len(r.Values) == 0 && r.IngressRate == ""
}

// ParseDirections reads "egress", "ingress" or "both". No text gives none.
func ParseDirections(text string) ([]policy.Direction, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "":
		return nil, nil
	case "egress":
		return Both[:1], nil
	case "ingress":
		return Both[1:], nil
	case "both":
		return Both, nil
	}
	return nil, fmt.Errorf("direction: %q is not known; use egress, ingress or both", text)
}

// Settings is a configuration with a request's flags applied.
type Settings struct {
	Config     policy.Config
	Directions []policy.Direction // those to be shaped

	flagged        []policy.Direction // those that flags apply to
	ownIngressRate bool
}

// Load reads the request's file, if it has one, and applies its flags.
func Load(r Request) (Settings, error) {
	var s Settings
	if r.ConfigFile != "" {
		config, err := policy.Load(r.ConfigFile)
		if err != nil {
			return s, err
		}
		s.Config = *config
	}
	if r.Direction == "" {
		r.Direction = s.Config.Option("direction")
	}
	named, err := ParseDirections(r.Direction)
	limitsEgress := s.Config.Has(policy.Egress) || r.Values["rate"]+r.Values["pace"]+r.Values["set_dscp"] != ""
	switch {
	case err != nil:
		return s, err
	case r.IngressRate != "" && !limitsEgress && !slices.Contains(named, policy.Egress):
		s.Directions = Both[1:]
	case r.IngressRate != "" && len(named) == 1:
		return s, fmt.Errorf("the direction is %v, so leave out --ingress-rate and give that direction a --rate", named[0])
	case r.IngressRate != "":
		s.Directions = Both
	case named != nil:
		s.Directions = named
	default:
		s.Directions = slices.DeleteFunc(slices.Clone(Both), func(d policy.Direction) bool { return !s.Config.Has(d) })
	}
	if len(s.Directions) == 0 {
		s.Directions = Both[:1]
	}
	// A file's two directions differ on purpose, so a flag is for the first unless told otherwise.
	if s.flagged = s.Directions; named == nil && r.ConfigFile != "" {
		s.flagged = s.Directions[:1]
	}
	r.Direction = ""
	return s.With(r)
}

// With returns the settings after more flags. Unless those name a direction,
// they apply as if they had been added to the first command line.
func (s Settings) With(r Request) (Settings, error) {
	named, err := ParseDirections(r.Direction)
	if err != nil {
		return s, err
	}
	for _, d := range Both {
		asked := slices.Contains(named, d) || d == policy.Ingress && r.IngressRate != ""
		if asked && !slices.Contains(s.Directions, d) {
			return s, fmt.Errorf("%v is not being shaped; to add it, restart the daemon with a policy for both directions", d)
		}
	}
	s.ownIngressRate = s.ownIngressRate || r.IngressRate != ""
	targets := named
	if named == nil {
		targets = s.flagged
	}
	for _, d := range targets {
		for _, key := range slices.Sorted(maps.Keys(r.Values)) {
			if d == policy.Ingress && len(targets) > 1 && named == nil && s.ownIngressRate && (key == "rate" || key == "pace") {
				continue
			}
			if err := s.Config.Set(d, key, r.Values[key]); err != nil {
				return s, err
			}
		}
	}
	if r.IngressRate == "" {
		return s, nil
	}
	if _, err := policy.ParseRate(r.IngressRate); err != nil {
		return s, fmt.Errorf("--ingress-rate: %w", err)
	}
	err = s.Config.Set(policy.Ingress, "rate", r.IngressRate)
	return s, err
}

// Resolve returns the policy of each of the Directions.
func (s Settings) Resolve(mtu int) ([]*policy.Policy, error) {
	policies := make([]*policy.Policy, len(s.Directions))
	for i, d := range s.Directions {
		var err error
		if policies[i], err = s.Config.Resolve(d, mtu); err != nil {
			return nil, err
		}
	}
	return policies, nil
}

// ResolveLive is Resolve for a real link, and also returns every warning.
func (s Settings) ResolveLive(mtu int) (policies []*policy.Policy, warnings []string, err error) {
	if policies, err = s.Resolve(mtu); err != nil {
		return nil, nil, err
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
	return policies, slices.Compact(warnings), nil
}

// Describe prints policies in plain units.
func Describe(policies []*policy.Policy) string {
	var text strings.Builder
	for _, p := range policies {
		text.WriteString(p.String())
	}
	return text.String()
}
