package policy

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gaissmai/bart"
)

// Limits of a list of subscribers.
const (
	maxListBytes    = 64 << 20
	maxSubscribers  = 100_000
	maxPrefixes     = 1_000_000
	maxKnownColumns = 64
)

var subscribersKeys = []string{"file", "facing", "burst"}

// subscriberList is a CSV file as read. It never changes, so both directions and every copy of a Config share it.
type subscriberList struct {
	file      string
	libreQoS  bool
	downloads Direction
	shared    map[string]setting // the keys of every subscriber's class
	all       []subscriber
	byName    map[string]int32
	byAddress bart.Table[int32]
	warnings  []string

	// By direction, and then by the path of a class.
	children [2]map[string][]int32
	below    [2]map[string]int // how many, at any depth
}

type subscriber struct {
	name     string
	parent   string    // as written
	paths    [2]string // of its class, by direction
	prefixes []netip.Prefix
	plan     plan
	row      int
}

// plan is a subscriber's rates in bit/s, in the order of their columns. A minimum may be zero.
type plan [4]int64

// side returns which of a packet's addresses is the subscriber's.
func (l *subscriberList) side(d Direction) Side {
	if d == l.downloads {
		return Destination
	}
	return Source
}

// columns returns those that give a direction's rate and guarantee.
func (l *subscriberList) columns(d Direction) (rate, guarantee column) {
	if d == l.downloads {
		return downloadColumn, downloadMinColumn
	}
	return uploadColumn, uploadMinColumn
}

// Subscribers yields the names in the file that [subscribers] names, in its order.
func (c *Config) Subscribers() iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := 0; c.subscribers != nil && i < len(c.subscribers.all); i++ {
			if !yield(c.subscribers.all[i].name) {
				return
			}
		}
	}
}

// readSubscribers follows the reading of the directions, whose classes are the parents.
func (c *Config) readSubscribers(table *value) error {
	if table.kind != tableValue {
		return table.errorf(`must be a table, as in [subscribers], with file = "subscribers.csv" below it`)
	}
	s := &section{settings: map[string]setting{}}
	for _, field := range table.children {
		if slices.Contains(optionKeys, field.key) {
			return field.errorf("belongs at the top of the file, before any table")
		}
		if err := addSetting(s.settings, field, subscribersKeys); err != nil {
			return err
		}
	}
	list, r := new(subscriberList), new(resolver)
	read(r, s, "facing", &list.downloads, oneOf[Direction]("subscribers", "internet"))
	if !read(r, s, "file", &list.file, func(text string) (string, error) { return text, nil }) {
		r.fail(table.errorf(`needs a file, as in file = "subscribers.csv"`))
	}
	if r.err != nil {
		return r.err
	}
	if burst, ok := s.settings["burst"]; ok {
		list.shared = map[string]setting{"burst": burst}
	}
	if !filepath.IsAbs(list.file) {
		list.file = filepath.Join(filepath.Dir(table.at.file), list.file)
	}
	text, err := readFile(list.file, maxListBytes, "a list of subscribers")
	if err != nil {
		return s.settings["file"].errorf("%w", err)
	}
	if err := list.read(text); err != nil {
		return err
	}
	for d := range c.directions {
		c.directions[d] = cmp.Or(c.directions[d], &section{at: table.at, settings: map[string]setting{}})
	}
	c.subscribers = list
	return list.findParents(c.directions)
}

// findParents gives each subscriber its place. In a direction that lacks its parent, that is the direction itself.
func (l *subscriberList) findParents(roots [2]*section) error {
	classes := [2]classNames{namesBelow(roots[Egress]), namesBelow(roots[Ingress])}
	for d := range roots {
		l.children[d], l.below[d] = map[string][]int32{}, map[string]int{}
	}
	known := map[string][2]string{"": {}}
	var unknown []string
	for i := range l.all {
		s := &l.all[i]
		paths, seen := known[s.parent]
		for d := 0; !seen && d < len(roots); d++ {
			var err error
			if paths[d], err = classes[d].find(s.parent); err != nil {
				return l.errorf(s.row, parentColumn, "%w", err)
			}
		}
		if !seen && paths == [2]string{} {
			if !l.libreQoS {
				return l.errorf(s.row, parentColumn, "%.80q is not a class of the configuration; %s", s.parent, suggestClass(s.parent, classes[:]...))
			}
			unknown = append(unknown, s.parent)
		}
		known[s.parent] = paths
		for d, path := range paths {
			if s.paths[d] = s.paths[Egress]; d == 0 || path != paths[Egress] {
				s.paths[d] = path + "/" + s.name
			}
			l.children[d][path] = append(l.children[d][path], int32(i))
		}
	}
	for d := range roots {
		for path, children := range l.children[d] {
			for l.below[d][""] += len(children); path != ""; path = path[:strings.LastIndex(path, "/")] {
				l.below[d][path] += len(children)
			}
		}
	}
	if len(unknown) > 0 {
		l.warnings = append(l.warnings, fmt.Sprintf("%s: Parent Node: the configuration has no class named %s, so those circuits share only the direction's rate", l.file, someOf(unknown)))
	}
	return nil
}

// someOf quotes the first few names, and counts the rest.
func someOf(names []string) string {
	const shown = 3
	var quoted []string
	for _, name := range names[:min(len(names), shown)] {
		quoted = append(quoted, fmt.Sprintf("%.80q", name))
	}
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(quoted, ", "), len(names)-shown)
	}
	return strings.Join(quoted, ", ")
}

// classNames holds the paths of one direction's written classes, by their own names.
type classNames map[string][]string

func namesBelow(root *section) classNames {
	names := classNames{}
	var add func(s *section, path string)
	add = func(s *section, path string) {
		for _, child := range s.classes {
			if name := child.name(); name != "" { // Resolve refuses the others
				names[name] = append(names[name], path+"/"+name)
				add(child, path+"/"+name)
			}
		}
	}
	if root != nil {
		add(root, "")
	}
	return names
}

// name returns "" unless the class has a valid one.
func (s *section) name() string {
	name, _ := parseName(s.settings["name"].text())
	return name
}

// find takes a class's name, or its path as in "north/tower-a". It returns "" if there is no such class.
func (names classNames) find(name string) (path string, err error) {
	paths := names[name[strings.LastIndex(name, "/")+1:]]
	switch {
	case slices.Contains(paths, "/"+name):
		return "/" + name, nil
	case len(paths) == 0 || strings.Contains(name, "/"):
		return "", nil
	case len(paths) > 1:
		return "", fmt.Errorf("%d classes are named %q; write its path, as in %q", len(paths), name, paths[0][1:])
	}
	return paths[0], nil
}

func suggestClass(name string, directions ...classNames) string {
	const mostListed = 10
	var names []string
	for _, classes := range directions {
		names = slices.AppendSeq(names, maps.Keys(classes))
	}
	if near := nearestName(name, names); near != "" {
		return didYouMean(near)
	}
	if names = slices.Compact(names); len(names) > 0 && len(names) <= mostListed {
		return suggest(name, names)
	}
	return "classes are written as [[egress.class]] or [[ingress.class]], with a name"
}

// nearestName is nearestWord for the names that users give, in which letter case counts. It sorts them.
func nearestName(name string, names []string) string {
	slices.Sort(names)
	if i := slices.IndexFunc(names, func(other string) bool { return strings.EqualFold(name, other) }); i >= 0 {
		return names[i]
	}
	return nearestWord(name, names)
}
