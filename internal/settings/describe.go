package settings

import (
	"fmt"
	"slices"
	"strings"

	"sluice/policy"
)

// What counts as a screenful.
const (
	mostWholeLines     = 60 // policies up to this long are printed whole
	mostDirectionLines = 12 // of each direction of longer ones
	mostListLines      = 10
	mostLineRunes      = 300
)

// Describe prints policies in plain units.
func Describe(policies []*policy.Policy) string {
	var text strings.Builder
	for _, p := range policies {
		text.WriteString(p.String())
	}
	return text.String()
}

// Summary is Describe in a screenful: of long policies it shows the first classes, and counts the rest.
func Summary(policies []*policy.Policy) string {
	described, total := make([][]paragraph, len(policies)), 0
	for i, p := range policies {
		described[i] = paragraphs(p)
		for _, class := range described[i] {
			total += len(class)
		}
	}
	var text strings.Builder
	for _, classes := range described {
		room := mostDirectionLines
		for i, class := range classes {
			if room -= len(class); total > mostWholeLines && room < 0 && i > 0 {
				fmt.Fprintf(&text, "  %d of %d classes are not shown; \"sluice check FILE\" prints them all\n", len(classes)-i, len(classes)-1)
				break
			}
			for _, line := range class {
				fmt.Fprintln(&text, shorten(line))
			}
		}
	}
	return text.String()
}

// Abridge returns the first of many lines, such as warnings, and then counts the rest.
func Abridge(lines []string) []string {
	if len(lines) <= mostListLines {
		return lines
	}
	const shown = mostListLines - 1
	return append(slices.Clone(lines[:shown]), fmt.Sprintf("and %d more", len(lines)-shown))
}

func shorten(line string) string {
	if short := fmt.Sprintf("%.*s", mostLineRunes, line); short != line {
		return short + "…"
	}
	return line
}

// paragraph describes one class: a heading, then lines that each begin with a label.
type paragraph []string

// paragraphs cuts a policy's description into one for each of its Classes.
func paragraphs(p *policy.Policy) (classes []paragraph) {
	lines := strings.Split(strings.TrimSuffix(p.String(), "\n"), "\n")
	first := 0
	for i, line := range lines {
		if words := strings.TrimLeft(line, " "); strings.HasPrefix(words, "class ") || strings.HasPrefix(words, "the rest of ") {
			classes, first = append(classes, lines[first:i]), i
		}
	}
	return append(classes, lines[first:])
}
