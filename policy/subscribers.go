package policy

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"sluice/policy/internal/document"
	"sluice/policy/internal/subscribers"
	"sluice/policy/internal/words"
)

// subscriberList is a list with each subscriber placed in the class tree. It never changes, so both directions and every copy of a Config share it.
type subscriberList struct {
	*subscribers.List
	downloads Direction
	shared    map[string]setting // the keys of every subscriber's class
	paths     [][2]string        // of each subscriber's class, by direction

	// By direction, and then by the path of a class.
	children [2]map[string][]int32
	below    [2]map[string]int // how many, at any depth
}

// side returns which of a packet's addresses is the subscriber's.
func (l *subscriberList) side(d Direction) Side {
	if d == l.downloads {
		return Destination
	}
	return Source
}

// columns returns those that give a direction's rate and guarantee.
func (l *subscriberList) columns(d Direction) (rate, guarantee subscribers.Column) {
	if d == l.downloads {
		return subscribers.Download, subscribers.DownloadMin
	}
	return subscribers.Upload, subscribers.UploadMin
}

// Subscribers yields the names in the file that [subscribers] names, in its order.
func (c *Config) Subscribers() iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := 0; c.subscribers != nil && i < len(c.subscribers.All); i++ {
			if !yield(c.subscribers.All[i].Name) {
				return
			}
		}
	}
}

// readSubscribers follows the reading of the directions, whose classes are the parents.
func (c *Config) readSubscribers(table *document.Value) error {
	if table.Kind != document.Table {
		return table.Errorf(`must be a table, as in [subscribers], with file = "subscribers.csv" below it`)
	}
	s := &section{settings: map[string]setting{}}
	for _, field := range table.Children {
		if err := addSetting(s.settings, field, OfSubscribers); err != nil {
			return err
		}
	}
	var file string
	list, r := new(subscriberList), new(resolver)
	read(r, s, "facing", &list.downloads)
	if !read(r, s, "file", &file) {
		r.fail(table.Errorf(`needs a file, as in file = "subscribers.csv"`))
	}
	if r.err != nil {
		return r.err
	}
	if burst, ok := s.settings["burst"]; ok {
		list.shared = map[string]setting{"burst": burst}
	}
	text, err := document.ReadFile(pathOf(s.settings["file"]), subscribers.MaxBytes, "a list of subscribers")
	if err != nil {
		return s.settings["file"].Errorf("%w", err)
	}
	if list.List, err = subscribers.Parse(pathOf(s.settings["file"]), text); err != nil {
		return err
	}
	for d := range c.directions {
		c.directions[d] = cmp.Or(c.directions[d], &section{at: table.At, settings: map[string]setting{}})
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
	l.paths = make([][2]string, len(l.All))
	known := map[string][2]string{"": {}}
	var unknown []string
	for i := range l.All {
		s := &l.All[i]
		paths, seen := known[s.Parent]
		for d := 0; !seen && d < len(roots); d++ {
			var err error
			if paths[d], err = classes[d].find(s.Parent); err != nil {
				return l.Errorf(s.Row, subscribers.ParentColumn, "%w", err)
			}
		}
		if !seen && paths == [2]string{} {
			if !l.LibreQoS {
				return l.Errorf(s.Row, subscribers.ParentColumn, "%.80q is not a class of the configuration; %s", s.Parent, suggestClass(s.Parent, classes[:]...))
			}
			unknown = append(unknown, s.Parent)
		}
		known[s.Parent] = paths
		for d, path := range paths {
			if l.paths[i][d] = l.paths[i][Egress]; d == 0 || path != paths[Egress] {
				l.paths[i][d] = path + "/" + s.Name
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
		l.Warnings = append(l.Warnings, fmt.Sprintf("%s: Parent Node: the configuration has no class named %s, so those circuits share only the direction's rate", l.File, words.SomeOf(unknown)))
	}
	return nil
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
	name, _ := words.ParseName(s.settings["name"].Text())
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
	if near := words.NearestName(name, names); near != "" {
		return words.DidYouMean(near)
	}
	if names = slices.Compact(names); len(names) > 0 && len(names) <= mostListed {
		return words.Suggest(name, names)
	}
	return "classes are written as [[class]], [[egress.class]] or [[ingress.class]], with a name"
}
