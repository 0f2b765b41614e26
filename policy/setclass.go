package policy

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"sluice/policy/internal/words"
)

// SetClass is [Config.Set] for one class or subscriber, given by its name or by a path such
// as "tower-a/flat-12". For a subscriber, the value "default" puts back what its row says.
func (c *Config) SetClass(d Direction, class, key, value string) error {
	changed := flagSetting(key, value)
	switch scope := keyByName[changed.Key].Scope; {
	case changed.Key == "name":
		return changed.Errorf("a class is known by it; edit the file")
	case scope&OfClass != 0 || scope&OfBothWays != 0 && d == Ingress:
	case scope&(OfDirection|topLevel) != 0:
		return changed.Errorf("is not for one class; set it without --class")
	default:
		return changed.Errorf("unknown key; %s", words.Suggest(changed.Key, keyNames(OfClass, 0)))
	}
	defer c.noteTrace(changed)
	if index, ok := c.subscribers.find(d, class); ok {
		all := map[int32]*section{}
		maps.Copy(all, c.changedSubscribers[d])
		all[index] = cmp.Or(all[index], new(section)).with(nil, changed)
		c.changedSubscribers[d] = all
		return nil
	}

	path, err := c.ClassPath(d, class)
	if err != nil {
		return err
	}
	root := c.directions[d]
	if path == "/"+defaultName && !slices.ContainsFunc(root.classes, func(s *section) bool { return s.name() == defaultName }) {
		written := *root
		written.classes = append(slices.Clip(root.classes), &section{at: root.at, settings: map[string]setting{"name": {Key: "name", Items: []string{defaultName}, At: root.at}}})
		root = &written
	}
	c.directions[d] = root.with(strings.Split(path, "/")[1:], changed)
	return nil
}

// ClassPath returns the [Class.Path] of the class or subscriber that [Config.SetClass] would change.
func (c *Config) ClassPath(d Direction, class string) (string, error) {
	if index, ok := c.subscribers.find(d, class); ok {
		return c.subscribers.paths[index][d], nil
	}
	root, names := c.directions[d], namesBelow(c.directions[d])
	path, err := names.find(class)
	switch {
	case class == defaultName && root != nil && (len(root.classes) > 0 || c.subscribers != nil):
		return "/" + defaultName, nil
	case err != nil || path != "":
		return path, err
	case namesBelow(c.directions[1-d])[class] != nil:
		return "", fmt.Errorf("%v has no class %.80q; only %v has", d, class, 1-d)
	case c.subscribers != nil:
		hint := "check the spelling"
		if near := words.NearestName(class, slices.AppendSeq(slices.Collect(maps.Keys(names)), maps.Keys(c.subscribers.ByName))); near != "" {
			hint = words.DidYouMean(near)
		}
		return "", fmt.Errorf("%.80q is neither a subscriber in %s nor a class of %v; %s", class, c.subscribers.File, d, hint)
	}
	return "", fmt.Errorf("%v has no class %.80q; %s", d, class, suggestClass(class, names))
}

// find takes a subscriber's name or path. The list may be nil.
func (l *subscriberList) find(d Direction, name string) (index int32, ok bool) {
	if l != nil {
		index, ok = l.ByName[name[strings.LastIndex(name, "/")+1:]]
	}
	return index, ok && strings.HasSuffix(l.paths[index][d], "/"+name)
}

// with returns a copy of the section in which the class at the end of the path has the setting.
func (s *section) with(path []string, changed setting) *section {
	copied := *s
	if len(path) == 0 {
		copied.settings = map[string]setting{}
		maps.Copy(copied.settings, s.settings)
		key := changed.Key
		if key == "ingress_rate" {
			key = "rate"
		}
		if put(copied.settings, key, changed); strings.EqualFold(changed.Text(), "default") {
			delete(copied.settings, key)
		}
		copied.implied = false
		return &copied
	}
	i := slices.IndexFunc(s.classes, func(child *section) bool { return child.name() == path[0] })
	copied.classes = slices.Clone(s.classes)
	copied.classes[i] = s.classes[i].with(path[1:], changed)
	return &copied
}

// MovedRates compares c with the Config that it was copied from. If they differ only in the rates of
// subscribers, it returns those by index in the Classes of p, which was resolved from the same file.
// A shaper can then take each with SetRate, and so run as if c had been resolved, at a cost that does not grow with the list.
func (c *Config) MovedRates(earlier *Config, p *Policy) (rates map[int]Rate, ok bool) {
	d, list := p.Direction, c.subscribers
	if p.list == nil || p.list != list || earlier.subscribers != list || !maps.Equal(c.traces, earlier.traces) ||
		!reflect.DeepEqual(c.options, earlier.options) || !reflect.DeepEqual(c.directions, earlier.directions) {
		return nil, false
	}
	hasOnlyARate := func(s *section) bool {
		for key, given := range s.settings {
			if key != "rate" && !reflect.DeepEqual(given, list.shared[key]) {
				return false
			}
		}
		return true
	}
	rateColumn, guaranteeColumn := list.columns(d)
	rates = map[int]Rate{}
	for place, changes := range c.changedSubscribers[d] {
		if changes == earlier.changedSubscribers[d][place] {
			continue
		}
		plan, index := list.All[place].Plan, int(p.subscriberClasses[place])
		rate, class := BitsPerSecond(plan[rateColumn]), &p.Classes[index]
		if given, ok := changes.settings["rate"]; ok {
			rate, _ = ParseRate(given.Text()) // Resolve takes a percentage, or says what is wrong
		}
		if rate.Per != class.Meter.Rate.Per || class.derived.rate || !hasOnlyARate(changes) || !hasOnlyARate(class.source) ||
			class.Guarantee.Count != min(plan[guaranteeColumn], rate.Count) {
			return nil, false
		}
		rates[index] = rate
	}
	return rates, len(c.changedSubscribers[d]) >= len(earlier.changedSubscribers[d])
}

// AddExempt puts an exempt class before a direction's others, for the packets that match
// one key of a rule, such as "dst". Its name and items are checked by [Config.Resolve].
func (c *Config) AddExempt(d Direction, class, key string, items ...string) {
	root := *cmp.Or(c.directions[d], new(section))
	rule := map[string]setting{key: {Key: key, Items: slices.Clone(items)}}
	exempt := &section{settings: madeSettings(position{}, "name", class, "exempt", "true"), match: []map[string]setting{rule}}
	root.classes = append([]*section{exempt}, root.classes...)
	c.directions[d] = &root
}

func madeSettings(at position, keysAndValues ...string) map[string]setting {
	made := map[string]setting{}
	for pair := range slices.Chunk(keysAndValues, 2) {
		made[pair[0]] = setting{Key: pair[0], Items: pair[1:], At: at}
	}
	return made
}
