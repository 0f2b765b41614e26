package match

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"sluice/internal/cgroup"
	"sluice/internal/packet"
	"sluice/policy/internal/document"
)

var cgroupSyntax = patternSyntax(parseCgroup)

// parseCgroup also takes a path as /proc/PID/cgroup prints it, or as the folder that it usually is.
func parseCgroup(item string) (pattern, error) {
	if item == "" || slices.Contains(strings.Split(item, "/"), "..") || strings.Contains(item, "*") {
		return pattern{}, fmt.Errorf(`%q is not a cgroup; write its path as in "system.slice/backup.service", which takes in all below it`, item)
	}
	clean := strings.TrimSuffix(path.Clean("/"+strings.TrimPrefix(item, "0::")), "/") + "/"
	for _, mount := range []string{"/sys/fs/cgroup/unified/", "/sys/fs/cgroup/"} {
		if below, ok := strings.CutPrefix(clean, mount); ok {
			clean = "/" + below
		}
	}
	if strings.Count(clean, "/")-1 > packet.CgroupLevels {
		return pattern{}, fmt.Errorf("%q is more than %d levels deep; name a cgroup above it", item, packet.CgroupLevels)
	}
	return pattern{path: clean}, nil
}

func noteCgroups(c *Compiler, f *field, s document.Setting) (*field, document.Setting, error) {
	c.cgroupLists = append(c.cgroupLists, s)
	return f, s, nil
}

// CgroupWarnings names the cgroups that are not there. Their rules hold from when they are.
func (c *Compiler) CgroupWarnings() (warnings []string) {
	if len(c.cgroupLists) == 0 {
		return nil
	}
	root, err := cgroup.Root()
	if err != nil {
		return nil // a daemon refuses the key, and a check may be for another host
	}
	exists := func(path string) bool {
		_, err := os.Stat(root + path)
		return err == nil
	}
	for _, list := range c.cgroupLists {
		plain, negated, _ := parseItems(list, single(parseCgroup))
		for _, item := range append(plain, negated...) {
			if exists(item.path) {
				continue
			}
			name, advice := strings.Trim(item.path, "/"), "the rule applies as soon as it does"
			if !strings.Contains(name, "/") && strings.HasSuffix(name, ".service") {
				advice = fmt.Sprintf("a service's path begins with its slice, as in %q", "system.slice/"+name)
			}
			warnings = append(warnings, list.Errorf("%q does not exist yet; %s", name, advice).Error())
		}
	}
	return warnings
}
