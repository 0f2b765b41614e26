package policy

import (
	"strings"
	"time"
)

// zone returns the time zone of schedules and quotas.
func (c *Config) zone() (*time.Location, error) {
	given, ok := c.options["timezone"]
	if !ok || strings.EqualFold(given.text(), "default") {
		return time.Local, nil
	}
	zone, err := time.LoadLocation(given.text())
	if err != nil || given.text() == "" {
		return nil, given.errorf(`%q is not a time zone; write its name with its capitals, as in "Europe/Berlin", "America/New_York" or "UTC"`, given.text())
	}
	return zone, nil
}

func describeZone(zone *time.Location) string {
	if zone == time.Local {
		return "the host's time"
	}
	return "the time in " + zone.String()
}
