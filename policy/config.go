package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// The keys of each kind of table.
var (
	optionKeys = []string{"dev", "direction", "offload", "fast_path", "metrics", "metrics_classes", "dry_run", "log_format", "tun", "addr", "peer", "netns", "reflectors", "nat", "link", "timezone", "state_dir",
		"budget_server", "budget_exempt", "budget_password_file", "budget_ca_file", "budget_cert_file", "budget_key_file"}
	meterKeys = []string{"burst", "start", "exceed", "meter", "excess_rate", "excess_burst", "colour_aware", "green", "yellow", "red", "each"}
	limitKeys = slices.Concat([]string{"rate", "pace", "dscp", "limit", "queue", "fairness", "set_dscp", "trace", "seed", "rtt", "ack_filter", "charge_drops", "oversell", "each_ipv4", "each_ipv6", "budget", "budget_fallback"}, meterKeys, linkKeys, quotaKeys)

	directionKeys = slices.Concat(limitKeys, []string{"overhead", "mpu", "min_rate", "max_rate"})
	classKeys     = slices.Concat(limitKeys, []string{"name", "guarantee", "priority", "weight", "exempt"})
	matchKeys     = fieldKeys(fields)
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

// setting is one key's value and where it was given.
type setting struct {
	key   string
	items []string // one, unless the value is a list
	at    position
}

// position is a line of a file, or with no file the command line.
type position struct {
	file string
	line int
}

func (p position) prefix() string {
	if p.file == "" {
		return ""
	}
	return fmt.Sprintf("%s:%d: ", p.file, p.line)
}

func (p position) errorf(format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	// A message quotes what was written, which can be megabytes. Its ends say what is wrong.
	const keptBytes = 300
	if text := err.Error(); len(text) > 2*keptBytes {
		err = errors.New(strings.ToValidUTF8(text[:keptBytes]+" ... "+text[len(text)-keptBytes:], ""))
	}
	return fmt.Errorf("%s%w", p.prefix(), err)
}

func (s setting) text() string { return strings.Join(s.items, ", ") }

// errorf returns an error that begins with the file, line and key, or with the flag.
func (s setting) errorf(format string, args ...any) error {
	name := s.key
	if s.at.file == "" {
		name = "--" + strings.NewReplacer("_", "-", "reflectors", "reflector").Replace(s.key)
	}
	return s.at.errorf("%s: %w", name, fmt.Errorf(format, args...))
}

// canonicalKey lets a key be written as its flag is, in any case, and with American spelling.
func canonicalKey(key string) string {
	return strings.Replace(strings.ReplaceAll(strings.ToLower(key), "-", "_"), "color", "colour", 1)
}

// Option returns a top-level key of the file, such as "dev", or "" if it is not set.
func (c *Config) Option(key string) string { return c.options[canonicalKey(key)].text() }

// Has reports whether there are settings for the direction.
func (c *Config) Has(d Direction) bool { return c.directions[d] != nil }

// Set gives one key of a direction a value, as a flag does. The value "default"
// removes the key. A "link" is set for each direction in turn, and "nat", "reflectors", "timezone", "budget_server" and "budget_exempt" for both at once.
// Values are checked by [Config.Resolve].
func (c *Config) Set(d Direction, key, value string) error {
	changed := setting{key: canonicalKey(key), items: []string{strings.TrimSpace(value)}}
	if slices.Contains([]string{"nat", "timezone", "reflectors", "budget_server", "budget_exempt"}, changed.key) {
		c.setOption(changed)
		return nil
	}
	if !slices.Contains(directionKeys, changed.key) && changed.key != "link" {
		return changed.errorf("unknown key; %s", suggest(changed.key, directionKeys))
	}
	if c.set(d, changed); changed.key == "trace" {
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
	options[changed.key], c.options = changed, options
}

// blockedKey holds a rate of "drop". It is kept apart from "rate", so that a flag that blocks
// a class leaves in place the rate that its burst and its children's percentages refer to.
const blockedKey = "rate=drop"

// put stores a setting, replacing any earlier one of its key.
func put(settings map[string]setting, given setting) {
	key := given.key
	if key == "rate" {
		if delete(settings, blockedKey); strings.EqualFold(given.text(), "drop") {
			key = blockedKey
		}
	}
	settings[key] = given
}
