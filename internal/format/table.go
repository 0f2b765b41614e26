package format

import (
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// leastLabelWidth is as far as a first column is shortened.
const leastLabelWidth = 4

// Table sets words to the left and figures to the right, which text/tabwriter
// cannot mix. It measures cells as a terminal shows them, so they may hold colours.
type Table struct {
	Rows      [][]string
	Labels    int   // how many columns, from the left, hold words
	MinWidths []int // of the first columns
	MaxWidth  int   // if not zero, the gaps narrow and then the first column is shortened to fit it
}

// Lines returns a line for each row.
func (t Table) Lines() []string {
	widths, gap := t.widths(), "  "
	if t.MaxWidth != 0 {
		gaps := len(widths) - 1
		spare := t.MaxWidth - gaps
		for _, width := range widths {
			spare -= width
		}
		if spare < gaps {
			gap = " "
		}
		widths[0] = max(widths[0]+min(spare, 0), leastLabelWidth)
	}
	lines := make([]string, len(t.Rows))
	for i, row := range t.Rows {
		lines[i] = strings.TrimRight(strings.Join(t.align(row, widths), gap), " ")
	}
	return lines
}

// Markdown takes the first row as the heading. Its columns line up in a terminal too.
func (t Table) Markdown() string {
	widths := t.widths()
	rule := make([]string, len(widths))
	for column, width := range widths {
		rule[column] = strings.Repeat("-", width)
	}
	var text strings.Builder
	for _, row := range slices.Concat(t.Rows[:1], [][]string{rule}, t.Rows[1:]) {
		text.WriteString("| " + strings.Join(t.align(row, widths), " | ") + " |\n")
	}
	return text.String()
}

func (t Table) widths() []int {
	widths := slices.Clone(t.MinWidths)
	for _, row := range t.Rows {
		for column, cell := range row {
			if column == len(widths) {
				widths = append(widths, 0)
			}
			widths[column] = max(widths[column], ansi.StringWidth(cell))
		}
	}
	return widths
}

func (t Table) align(row []string, widths []int) []string {
	cells := make([]string, len(row))
	for column, cell := range row {
		if width := widths[column]; column < t.Labels {
			cells[column] = Pad(Shorten(cell, width), width)
		} else {
			cells[column] = Pad("", width-ansi.StringWidth(cell)) + cell
		}
	}
	return cells
}

// Shorten cuts out the middle of a text, since long names tend to differ at the end.
func Shorten(text string, width int) string {
	full := ansi.StringWidth(text)
	if full <= width {
		return text
	}
	tail := ansi.TruncateLeft(text, full-max(width-2, 0)/2, "")
	return ansi.Truncate(text, width-ansi.StringWidth(tail), "…") + tail
}

// Pad fills a text with spaces to the given width.
func Pad(text string, width int) string {
	return text + strings.Repeat(" ", max(width-ansi.StringWidth(text), 0))
}
