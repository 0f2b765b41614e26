package settings

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"sluice/policy"
)

// flagValues are the flags in force for one direction, by key.
type flagValues map[string]flagValue

type flagValue struct {
	text   string
	shared bool // it was given for both directions at once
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
		earlier := s.flags[d]
		s.flags[d] = flagValues{}
		maps.Copy(s.flags[d], earlier)
	}
	if r.IngressRate != "" && !strings.EqualFold(r.IngressRate, "default") && !strings.EqualFold(r.IngressRate, "drop") {
		if _, err := policy.ParseRate(r.IngressRate); err != nil {
			return s, fmt.Errorf("--ingress-rate: %w", err)
		}
	}
	if r.Class != "" {
		s, err = s.withClass(r, named)
	} else if s.addValues(r.Values, named); r.IngressRate != "" {
		s.addIngressRate(r.IngressRate)
	}
	if err != nil {
		return s, err
	}
	earlier := s.Config
	if s.Config, err = s.layFlagsOverFile(); !r.NamesFile() {
		s.Config.KeepTraces(&earlier) // their files may be gone, or no longer be what was named
	}
	return s, err
}

func (s *Settings) addValues(values map[string]string, named []policy.Direction) {
	targets := named
	if named == nil {
		targets = s.flagged
	}
	shared := len(targets) > 1
	for key, text := range values {
		onlyForEgress := shared && named == nil && s.ownIngressRate && policy.YieldsToIngressRate(key)
		targets := targets
		if key == "link" && named == nil {
			targets = s.Directions
		}
		for _, d := range Both {
			if policy.LookupKey(key).Scope == policy.OfPolicy || slices.Contains(targets, d) && (d == policy.Egress || !onlyForEgress) {
				s.flags[d][key] = flagValue{text, shared}
			}
		}
	}
}

// addIngressRate also leaves to egress a pace or trace that was given for both, whichever came first.
func (s *Settings) addIngressRate(text string) {
	ingress := s.flags[policy.Ingress]
	maps.DeleteFunc(ingress, func(key string, given flagValue) bool { return given.shared && policy.YieldsToIngressRate(key) })
	ingress["rate"], s.ownIngressRate = flagValue{text: text}, true
}

func (s *Settings) layFlagsOverFile() (policy.Config, error) {
	config := s.file
	for _, d := range Both {
		for _, key := range slices.Sorted(maps.Keys(s.flags[d])) {
			if err := config.Set(d, key, s.flags[d][key].text); err != nil {
				return config, err
			}
		}
	}
	return config, nil
}
