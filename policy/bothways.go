package policy

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"sluice/policy/internal/match"
)

// addBothWays puts the top-level classes after each direction's own. They are written for egress.
func (c *Config) addBothWays(top *section) {
	if len(top.classes) == 0 {
		return
	}
	for d := range c.directions {
		root := cmp.Or(c.directions[d], &section{at: top.classes[0].at, settings: map[string]setting{}, implied: true})
		for _, class := range top.classes {
			root.classes = append(root.classes, class.facing(Direction(d)))
		}
		c.directions[d] = root
	}
}

// facing returns a top-level class, or an entry of its schedule, as one direction has it.
func (s *section) facing(d Direction) *section {
	own := &section{at: s.at, settings: maps.Clone(s.settings), match: s.match, bothWays: true}
	delete(own.settings, "ingress_rate")
	for _, class := range s.classes {
		own.classes = append(own.classes, class.facing(d))
	}
	for _, entry := range s.schedule {
		own.schedule = append(own.schedule, entry.facing(d))
	}
	if d == Egress {
		return own
	}
	own.match = make([]map[string]setting, len(s.match))
	for i, rule := range s.match {
		own.match[i] = map[string]setting{}
		for key, given := range rule {
			own.match[i][match.Opposite(key)] = given
		}
	}
	for key, given := range own.settings {
		own.settings[key] = swapSides(given)
	}
	if given, ok := s.settings["ingress_rate"]; ok {
		maps.DeleteFunc(own.settings, func(_ string, other setting) bool { return YieldsToIngressRate(other.Key) })
		put(own.settings, "rate", given)
	}
	return own
}

// YieldsToIngressRate reports whether a key that was given for both directions applies only to egress beside an ingress_rate.
func YieldsToIngressRate(key string) bool { return key == "rate" || key == "pace" || key == "trace" }

// swapSides turns a value of src into dst, and the reverse.
func swapSides(given setting) setting {
	if keyByName[given.Key].group&sided != 0 {
		given.Items = []string{match.Opposite(strings.ToLower(given.Text()))}
	}
	return given
}

// SetBothWays is [Config.SetClass] for a top-level class, as if the key had been written in
// its table. It reports false, and changes nothing, if the class is not one of those.
func (c *Config) SetBothWays(class, key, value string) (bool, error) {
	path, _ := c.ClassPath(Ingress, class) // SetClass reports what is wrong with the name
	ingress := cmp.Or(c.directions[Ingress], new(section)).below(path)
	if egressPath, _ := c.ClassPath(Egress, class); ingress == nil || !ingress.bothWays || egressPath != path {
		return false, nil
	}
	given := flagSetting(key, value)
	hasOwnRate := ingress.settings["rate"].Key == "ingress_rate" || ingress.settings[blockedKey].Key == "ingress_rate"
	if err := c.SetClass(Egress, class, key, value); err != nil || hasOwnRate && YieldsToIngressRate(given.Key) {
		return true, err
	}
	return true, c.SetClass(Ingress, class, key, swapSides(given).Text())
}

// below returns the class at a path such as "/lan/voice", or nil.
func (s *section) below(path string) *section {
	for _, name := range strings.Split(path, "/")[1:] {
		i := slices.IndexFunc(s.classes, func(child *section) bool { return child.name() == name })
		if i < 0 {
			return nil
		}
		s = s.classes[i]
	}
	return s
}
