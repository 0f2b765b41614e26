package policy

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sluice/policy/internal/match"
)

func TestTheReferencePageHasEveryKeyAndNoOther(t *testing.T) {
	page, err := os.ReadFile("../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	// The first column of each table that is headed "Key". Tables such as `[[class]]` are not keys.
	var shown []string
	heading := ""
	for line := range strings.Lines(string(page)) {
		cells := strings.Split(line, "|")
		if !strings.HasPrefix(line, "|") {
			heading = ""
		} else if heading = cmp.Or(heading, strings.TrimSpace(cells[1])); heading == "Key" {
			for _, quoted := range regexp.MustCompile("`([a-z0-9_]+)`").FindAllStringSubmatch(cells[1], -1) {
				shown = append(shown, quoted[1])
			}
		}
	}
	known := slices.Concat(keyNames(^Scope(0), 0), match.Keys)
	for _, key := range known {
		if !slices.Contains(shown, key) {
			t.Errorf("the page lacks %s", key)
		}
	}
	for _, key := range shown {
		if !slices.Contains(known, key) && !slices.Contains([]string{"match", "class", "schedule"}, key) {
			t.Errorf("the page has %s, which is not a key", key)
		}
	}
}

func TestEveryKeyIsComplete(t *testing.T) {
	for _, key := range keys {
		if key.Scope == 0 || key.Help == "" || key.Flag() != "" && strings.Contains(key.Help, "`") == (key.Form == Switch) {
			t.Errorf("%s lacks a scope or help, or its help does not name the flag's value", key.Name)
		}
		for _, text := range append([]string{key.Default}, key.Choices...) {
			if _, err := key.Parse(text); text != "" && err != nil {
				t.Errorf("%s: %v", key.Name, err)
			}
		}
	}
	if len(keyByName) != len(keys) {
		t.Error("a key is listed twice")
	}
}

func TestTOMLThatIsInvalidIsRefusedWithItsLine(t *testing.T) {
	for _, fault := range []string{
		"[egress]\n[egress]", "egress.rate = '1mbit'\n[egress]", "egress = {}\n[[egress.class]]", "egress = {}\negress.rate = '1mbit'",
		"class = []\n[[class]]", "[egress]\n[[egress]]", "[egress]\nmpu = 010", "[egress]\nmpu = 1__0", "#\naddr = 192.0.2.1",
		"#\nmetrics_classes = 99999999999999999999", "#\ndev = 'a", "#\ndev = [", "#\ndev = \"\\q\"", "#\ndev =",
	} {
		if _, err := Parse("test.toml", []byte(fault)); !strings.HasPrefix(fmt.Sprint(err), "test.toml:2: not valid TOML") {
			t.Errorf("%q gives %v", fault, err)
		}
	}
}
