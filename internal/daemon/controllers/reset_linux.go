package controllers

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"sluice/internal/daemon/api"
	"sluice/policy"
)

// ResetQuota renews the quota of a class, or with no name the direction's own, in those of the directions that have one.
func (c *Controllers) ResetQuota(config *policy.Config, directions []policy.Direction, class string) (change api.Change, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	paths, err := c.findQuotas(config, directions, class)
	if err != nil {
		return change, api.Refusal{Err: err}
	}
	c.step() // what was sent until now belongs to the old quota
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		c.set.Reset(name, paths[name])
		where := name.String()
		if class != "" {
			where += " class " + class
		}
		change.Difference = append(change.Difference, where+": the quota is renewed")
	}
	c.applyRates()
	c.saveSoon()
	c.log.Info("quota reset", "changes", strings.Join(change.Difference, " | "))
	return change, nil
}

// findQuotas returns the class's path in each of the directions where it has a quota. There is at least one.
func (c *Controllers) findQuotas(config *policy.Config, directions []policy.Direction, class string) (map[policy.Direction]string, error) {
	paths, exists := map[policy.Direction]string{}, false
	var unknown error
	var others []string
	for _, d := range c.directions {
		p := d.plan.Policy()
		if !slices.Contains(directions, p.Direction) {
			continue
		}
		path, err := "", error(nil)
		if class != "" {
			path, err = config.ClassPath(p.Direction, class)
		}
		exists, unknown = exists || err == nil, cmp.Or(unknown, err)
		for i := range p.Classes {
			switch each := &p.Classes[i]; {
			case each.Quota == nil:
			case err == nil && each.Path == path:
				paths[p.Direction] = path
			case i == 0:
				others = append(others, "the direction itself (without --class)")
			default:
				others = append(others, strconv.Quote(each.Path[1:]))
			}
		}
	}
	if len(paths) > 0 {
		return paths, nil
	}
	hint := "nothing has a quota"
	if others = slices.Compact(slices.Sorted(slices.Values(others))); len(others) > 0 {
		hint = "there is a quota to renew for " + strings.Join(others[:min(len(others), 5)], ", ")
	}
	switch {
	case class == "":
		return nil, fmt.Errorf("the direction has no quota of its own; %s", hint)
	case exists || unknown == nil:
		return nil, fmt.Errorf("class %.80q has no quota of its own; %s", class, hint)
	}
	return nil, fmt.Errorf("%w; %s", unknown, hint)
}
