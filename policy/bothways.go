package policy

import (
	"cmp"
	"maps"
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
		if value := IngressValue(key, given.Text()); value != given.Text() {
			given.Items = []string{value}
			own.settings[key] = given
		}
	}
	if given, ok := s.settings["ingress_rate"]; ok {
		maps.DeleteFunc(own.settings, func(_ string, other setting) bool { return YieldsToIngressRate(other.Key) })
		put(own.settings, "rate", given)
	}
	return own
}

// YieldsToIngressRate reports whether a key that was given for both directions applies only to egress beside an ingress_rate.
func YieldsToIngressRate(key string) bool { return key == "rate" || key == "pace" || key == "trace" }

// IngressValue returns what the value of a top-level class's key stands for on ingress: src and dst change places.
func IngressValue(key, value string) string {
	if keyByName[key].group&sided != 0 {
		return match.Opposite(strings.ToLower(strings.TrimSpace(value)))
	}
	return value
}

// IsBothWays reports whether a class comes from a top-level class, and whether it has an ingress_rate.
func (c *Config) IsBothWays(class string) (bothWays, hasIngressRate bool) {
	path, _ := c.ClassPath(Ingress, class) // a wrong name is not such a class
	ingress := cmp.Or(c.directions[Ingress], new(section)).below(path)
	if egressPath, _ := c.ClassPath(Egress, class); ingress == nil || !ingress.bothWays || egressPath != path {
		return false, false
	}
	return true, ingress.settings["rate"].Key == "ingress_rate" || ingress.settings[blockedKey].Key == "ingress_rate"
}
