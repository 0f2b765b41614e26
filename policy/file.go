package policy

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits of a configuration file.
const (
	maxFileBytes = 16 << 20
	maxClasses   = 65_536
	maxDepth     = 8
	maxDevs      = 8192 // as many as a daemon can shape
)

// Load reads a TOML configuration file.
func Load(path string) (*Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // only read
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	return Parse(path, text)
}

// Parse reads a configuration in TOML. Errors cite it by name, and the file of its subscribers is read from beside that.
// Keys are checked here, and values by [Config.Resolve].
func Parse(name string, text []byte) (*Config, error) {
	if name == "" {
		name = "configuration"
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s is over %d MiB, the most that a configuration may be", name, maxFileBytes>>20)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	document, err := parseTOML(name, text)
	if err != nil {
		return nil, err
	}
	config := &Config{options: map[string]setting{}, traces: new(sync.Map)}
	var subscribers *value
	for _, field := range document.children {
		switch direction := slices.Index(directionNames, field.key); {
		case direction >= 0:
			config.directions[direction], err = readSection(field, 0)
		case field.key == "subscribers":
			subscribers = field
		case slices.Contains(directionKeys, field.key) || field.key == "class" || field.key == "schedule":
			err = field.errorf("belongs under [egress] or [ingress]")
		default:
			err = config.addOption(field)
		}
		if err != nil {
			return nil, err
		}
	}
	if subscribers != nil {
		if err := config.readSubscribers(subscribers); err != nil {
			return nil, err
		}
	}
	if preset, ok := config.options["link"]; ok {
		config.set(Egress, preset)
		config.set(Ingress, preset)
	}
	return config, nil
}

// optionChoices are the values of those top-level keys that have few.
var optionChoices = map[string][]string{
	"direction": {"egress", "ingress", "both"}, "offload": {"auto", "off"}, "fast_path": {"auto", "off"},
	"dry_run": {"true", "false"}, "nat": {"true", "false"}, "log_format": {"text", "json"},
}

func (c *Config) addOption(field *value) error {
	if err := addSetting(c.options, field, optionKeys, "egress", "ingress", "subscribers"); err != nil {
		return err
	}
	if field.key == "dev" && strings.Count(c.Option("dev"), ",") >= maxDevs {
		return field.errorf(`more than %d interfaces; name many with a pattern, as in "veth*"`, maxDevs)
	}
	if choices := optionChoices[field.key]; choices != nil {
		if _, err := parseChoice(c.Option(field.key), choices...); err != nil {
			return field.errorf("%w", err)
		}
	}
	return nil
}

func readSection(table *value, depth int) (*section, error) {
	if table.kind != tableValue {
		return nil, table.errorf("must be a table, as in [egress] or [[egress.class]]")
	}
	if depth > maxDepth {
		return nil, table.errorf("classes may be nested at most %d deep", maxDepth)
	}
	s := &section{at: table.at, settings: map[string]setting{}}
	for _, field := range table.children {
		var err error
		switch {
		case field.key == "class":
			err = s.addClasses(field, depth+1)
		case field.key == "schedule":
			err = s.addSchedule(field)
		case field.key == "match" && depth > 0:
			err = s.addMatch(field)
		case depth > 0 && (field.key == "overhead" || field.key == "mpu"):
			err = field.errorf("is the same for all classes; set it under [egress] or [ingress], before the first class")
		case depth > 0 && (field.key == "min_rate" || field.key == "max_rate"):
			err = field.errorf("is for a whole direction; a class has a guarantee and a rate, which follow the link if they are percentages")
		case slices.Contains(optionKeys, field.key):
			err = field.errorf("belongs at the top of the file, before any table")
		case depth > 0:
			err = addSetting(s.settings, field, classKeys, "match", "class", "schedule")
		case slices.Contains(classKeys, field.key) && !slices.Contains(directionKeys, field.key):
			err = field.errorf("belongs in a class, such as [[%s.class]]", table.key)
		default:
			err = addSetting(s.settings, field, directionKeys, "class", "schedule")
		}
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *section) addClasses(field *value, depth int) error {
	for _, table := range field.elements() {
		class, err := readSection(table, depth)
		if err != nil {
			return err
		}
		s.classes = append(s.classes, class)
	}
	return nil
}

func (s *section) addMatch(field *value) error {
	if len(field.elements()) == 0 {
		return field.errorf("is an empty list; give it a rule, or leave it out to match every packet")
	}
	for _, table := range field.elements() {
		if table.kind != tableValue {
			return table.errorf(`must be a list of tables, as in [{ proto = "tcp", port = 22 }]`)
		}
		conditions := map[string]setting{}
		for _, condition := range table.children {
			if err := addSetting(conditions, condition, matchKeys); err != nil {
				return err
			}
		}
		s.match = append(s.match, conditions)
	}
	return nil
}

// addSetting stores a field that has one of the keys. The tables are offered as corrections too.
func addSetting(settings map[string]setting, field *value, keys []string, tables ...string) error {
	if !slices.Contains(keys, field.key) {
		return field.at.errorf("unknown key %q; %s", field.key, suggest(field.key, slices.Concat(keys, tables)))
	}
	if _, twice := settings[field.key]; twice {
		return field.errorf("is set twice")
	}
	s := setting{key: field.key, at: field.at}
	for _, item := range field.elements() {
		if item.kind != scalarValue {
			return field.errorf("must be a text or a number")
		}
		s.items = append(s.items, strings.TrimSpace(item.text))
	}
	put(settings, s)
	return nil
}

// readFile reads a file that a configuration names.
func readFile(path string, maxBytes int, what string) ([]byte, error) {
	// Opening a pipe would wait for a writer. If the file is missing, Open says so.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%q is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot open %q: %w", path, errors.Unwrap(err))
	}
	defer file.Close() //nolint:errcheck // only read
	text, err := io.ReadAll(io.LimitReader(file, int64(maxBytes)+1))
	if len(text) > maxBytes {
		return nil, fmt.Errorf("%q is over %d MiB, the most that %s may be", path, maxBytes>>20, what)
	}
	return text, err
}
