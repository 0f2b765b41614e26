package report

import (
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"sluice/internal/offline/replay"
)

// The terminal gets a glance; the page and JSON have more.
const (
	terminalPolicyLines = 24
	terminalClasses     = 20
)

// Text writes the summary of a replay of the named capture.
func Text(w io.Writer, name string, result *replay.Result) error {
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %s\n\n", label(name), extent(result))
	lanes := lanesOf(result)
	for _, l := range lanes {
		if len(result.Outcomes) > 1 {
			fmt.Fprintf(&text, "%s: ", l.name)
		}
		fmt.Fprintln(&text, l.policyText(terminalPolicyLines))
	}
	fmt.Fprintf(&text, "\n%v", summaryTable(result, lanes))
	for _, l := range lanes {
		if classes := l.classTable(terminalClasses); len(l.Policy.Classes) > 2 && len(classes.Rows) > 0 {
			classes.Head[0] = l.name
			fmt.Fprintf(&text, "\n%v", classes)
		}
	}
	fmt.Fprintf(&text, "\n%s\n", caveat)
	_, err := io.WriteString(w, text.String())
	return err
}

func extent(result *replay.Result) string { return packets(result.Packets) + over(result.Duration) }

func over(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return " over " + span(d)
}

// String aligns words left and figures right, which text/tabwriter cannot mix.
func (t table) String() string {
	rows := append([][]string{t.Head}, t.Rows...)
	widths := make([]int, len(t.Head))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var text strings.Builder
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			width := widths[i]
			if i < t.Labels {
				width = -width
			}
			cells[i] = fmt.Sprintf("%*s", width, cell)
		}
		fmt.Fprintln(&text, strings.TrimRight(strings.Join(cells, "  "), " "))
	}
	if t.Note != "" {
		fmt.Fprintln(&text, t.Note)
	}
	return text.String()
}
