package policy

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"sluice/policy/internal/document"
	"sluice/policy/internal/words"
)

// The keys of each kind of table.
var (
	optionKeys = []string{"dev", "direction", "offload", "fast_path", "metrics", "metrics_classes", "dry_run", "log_format", "tun", "addr", "peer", "netns", "reflectors", "nat", "link", "timezone", "state_dir",
		"budget_server", "budget_exempt", "budget_password_file", "budget_ca_file", "budget_cert_file", "budget_key_file"}
	meterKeys = []string{"burst", "start", "exceed", "meter", "excess_rate", "excess_burst", "colour_aware", "green", "yellow", "red", "each"}
	limitKeys = slices.Concat([]string{"rate", "pace", "dscp", "limit", "queue", "fairness", "set_dscp", "trace", "seed", "rtt", "ack_filter", "charge_drops", "oversell", "each_ipv4", "each_ipv6", "budget", "budget_fallback"}, meterKeys, linkKeys, quotaKeys)

	directionKeys = slices.Concat(limitKeys, []string{"overhead", "mpu", "min_rate", "max_rate"})
	classKeys     = slices.Concat(limitKeys, []string{"name", "guarantee", "priority", "weight", "exempt"})
)

// Config holds settings as they were written. The zero value is empty, and a
// copy may be changed without affecting the original.
type Config struct {
	// AllowNoLimit lets a direction be without a rate, or without any setting, so that its traffic is only counted.
	AllowNoLimit bool

	// AllowUnknownUsers lets rules name users that this host lacks, for packets recorded on another.
	AllowUnknownUsers bool

	options    map[string]setting
	directions [2]*section // never changed once they are here
	traces     *sync.Map   // by file, as first read; copies share it

	subscribers        *subscriberList
	changedSubscribers [2]map[int32]*section // by direction and place in the list; never changed once they are here
}

// section is a direction or a class.
type section struct {
	at       position
	settings map[string]setting
	match    []map[string]setting
	classes  []*section
	schedule []*section
}

func (s *section) has(key string) bool {
	_, ok := s.settings[key]
	return ok
}

// Option returns a top-level key of the file, such as "dev", or "" if it is not set.
func (c *Config) Option(key string) string { return c.options[document.CanonicalKey(key)].Text() }

// Has reports whether there are settings for the direction.
func (c *Config) Has(d Direction) bool { return c.directions[d] != nil }

// Set gives one key of a direction a value, as a flag does. The value "default"
// removes the key. A "link" is set for each direction in turn, and "nat", "reflectors", "timezone", "budget_server" and "budget_exempt" for both at once.
// Values are checked by [Config.Resolve].
func (c *Config) Set(d Direction, key, value string) error {
	changed := setting{Key: document.CanonicalKey(key), Items: []string{strings.TrimSpace(value)}}
	if slices.Contains([]string{"nat", "timezone", "reflectors", "budget_server", "budget_exempt"}, changed.Key) {
		c.setOption(changed)
		return nil
	}
	if !slices.Contains(directionKeys, changed.Key) && changed.Key != "link" {
		return changed.Errorf("unknown key; %s", words.Suggest(changed.Key, directionKeys))
	}
	if c.set(d, changed); changed.Key == "trace" {
		c.traces = new(sync.Map) // naming a file reads it afresh
	}
	return nil
}

// KeepTraces has c use the traces that an earlier Config has read, so that their files are not opened again.
func (c *Config) KeepTraces(earlier *Config) {
	if earlier.traces != nil {
		c.traces = earlier.traces
	}
}

func (c *Config) set(d Direction, changed setting) {
	c.directions[d] = cmp.Or(c.directions[d], new(section)).with(nil, changed)
}

func (c *Config) setOption(changed setting) {
	options := map[string]setting{}
	maps.Copy(options, c.options)
	options[changed.Key], c.options = changed, options
}

// blockedKey holds a rate of "drop". It is kept apart from "rate", so that a flag that blocks
// a class leaves in place the rate that its burst and its children's percentages refer to.
const blockedKey = "rate=drop"

// put stores a setting, replacing any earlier one of its key.
func put(settings map[string]setting, given setting) {
	key := given.Key
	if key == "rate" {
		if delete(settings, blockedKey); strings.EqualFold(given.Text(), "drop") {
			key = blockedKey
		}
	}
	settings[key] = given
}

type (
	setting  = document.Setting
	position = document.Position
)
