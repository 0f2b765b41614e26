package policy

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"sluice/policy/internal/document"
	"sluice/policy/internal/match"
	"sluice/policy/internal/words"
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
	root, err := document.Parse(name, text, "class", "match", "schedule", "egress", "ingress")
	if err != nil {
		return nil, err
	}
	config := &Config{options: map[string]setting{}, traces: new(sync.Map)}
	var listed *document.Value
	for _, field := range root.Children {
		switch direction := slices.Index(directionNames, field.Key); {
		case direction >= 0:
			config.directions[direction], err = readSection(field, 0)
		case field.Key == "subscribers":
			listed = field
		case slices.Contains(directionKeys, field.Key) || field.Key == "class" || field.Key == "schedule":
			err = field.Errorf("belongs under [egress] or [ingress]")
		default:
			err = config.addOption(field)
		}
		if err != nil {
			return nil, err
		}
	}
	if listed != nil {
		if err := config.readSubscribers(listed); err != nil {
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

func (c *Config) addOption(field *document.Value) error {
	if err := addSetting(c.options, field, optionKeys, "egress", "ingress", "subscribers"); err != nil {
		return err
	}
	if field.Key == "dev" && strings.Count(c.Option("dev"), ",") >= maxDevs {
		return field.Errorf(`more than %d interfaces; name many with a pattern, as in "veth*"`, maxDevs)
	}
	if choices := optionChoices[field.Key]; choices != nil {
		if _, err := words.ParseChoice(c.Option(field.Key), choices...); err != nil {
			return field.Errorf("%w", err)
		}
	}
	return nil
}

func readSection(table *document.Value, depth int) (*section, error) {
	if table.Kind != document.Table {
		return nil, table.Errorf("must be a table, as in [egress] or [[egress.class]]")
	}
	if depth > maxDepth {
		return nil, table.Errorf("classes may be nested at most %d deep", maxDepth)
	}
	s := &section{at: table.At, settings: map[string]setting{}}
	for _, field := range table.Children {
		var err error
		switch {
		case field.Key == "class":
			err = s.addClasses(field, depth+1)
		case field.Key == "schedule":
			err = s.addSchedule(field)
		case field.Key == "match" && depth > 0:
			err = s.addMatch(field)
		case depth > 0 && (field.Key == "overhead" || field.Key == "mpu"):
			err = field.Errorf("is the same for all classes; set it under [egress] or [ingress], before the first class")
		case depth > 0 && (field.Key == "min_rate" || field.Key == "max_rate"):
			err = field.Errorf("is for a whole direction; a class has a guarantee and a rate, which follow the link if they are percentages")
		case slices.Contains(optionKeys, field.Key):
			err = field.Errorf("belongs at the top of the file, before any table")
		case depth > 0:
			err = addSetting(s.settings, field, classKeys, "match", "class", "schedule")
		case slices.Contains(classKeys, field.Key) && !slices.Contains(directionKeys, field.Key):
			err = field.Errorf("belongs in a class, such as [[%s.class]]", table.Key)
		default:
			err = addSetting(s.settings, field, directionKeys, "class", "schedule")
		}
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *section) addClasses(field *document.Value, depth int) error {
	for _, table := range field.Elements() {
		class, err := readSection(table, depth)
		if err != nil {
			return err
		}
		s.classes = append(s.classes, class)
	}
	return nil
}

func (s *section) addMatch(field *document.Value) error {
	if len(field.Elements()) == 0 {
		return field.Errorf("is an empty list; give it a rule, or leave it out to match every packet")
	}
	for _, table := range field.Elements() {
		if table.Kind != document.Table {
			return table.Errorf(`must be a list of tables, as in [{ proto = "tcp", port = 22 }]`)
		}
		conditions := map[string]setting{}
		for _, condition := range table.Children {
			if err := addSetting(conditions, condition, match.Keys); err != nil {
				return err
			}
		}
		s.match = append(s.match, conditions)
	}
	return nil
}

// addSetting stores a field that has one of the keys. The tables are offered as corrections too.
func addSetting(settings map[string]setting, field *document.Value, keys []string, tables ...string) error {
	if !slices.Contains(keys, field.Key) {
		return field.At.Errorf("unknown key %q; %s", field.Key, words.Suggest(field.Key, slices.Concat(keys, tables)))
	}
	if _, twice := settings[field.Key]; twice {
		return field.Errorf("is set twice")
	}
	s := setting{Key: field.Key, At: field.At}
	for _, item := range field.Elements() {
		if item.Kind != document.Scalar {
			return field.Errorf("must be a text or a number")
		}
		s.Items = append(s.Items, strings.TrimSpace(item.Text))
	}
	put(settings, s)
	return nil
}

// pathOf returns the file that a setting names. In a configuration file, a relative path starts beside that file.
func pathOf(given setting) string {
	if given.At.File == "" || filepath.IsAbs(given.Text()) {
		return given.Text()
	}
	return filepath.Join(filepath.Dir(given.At.File), given.Text())
}
