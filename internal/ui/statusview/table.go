package statusview

import (
	"strings"

	"github.com/charmbracelet/x/ansi"
)

const leastCellWidth = 4

// Align lays out rows in at most the given width, and returns a line for each. The first
// column is text, which is shortened to fit. The others are figures, set to the right.
func Align(rows [][]string, width int) []string {
	widths := columnWidths(rows)
	spare := width - (len(widths) - 1)
	for _, w := range widths {
		spare -= w
	}
	gap := 1
	if spare >= len(widths)-1 {
		gap = 2
	}
	widths[0] = max(widths[0]+min(spare, 0), leastCellWidth)

	lines := make([]string, len(rows))
	for i, row := range rows {
		line := Pad(Shorten(row[0], widths[0]), widths[0])
		for column, cell := range row[1:] {
			line += strings.Repeat(" ", gap+widths[column+1]-ansi.StringWidth(cell)) + cell
		}
		lines[i] = line
	}
	return lines
}

func columnWidths(rows [][]string) []int {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for column, cell := range row {
			widths[column] = max(widths[column], ansi.StringWidth(cell))
		}
	}
	return widths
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
