package top

import (
	"fmt"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"sluice/internal/format"
	"sluice/internal/ui/statusview"
)

// The terminal's own sixteen colours suit its background, whichever that is.
var (
	bold  = ansi.Style{}.Bold().Styled
	faint = ansi.Style{}.Faint().Styled
	badge = ansi.Style{}.Bold().Reverse(true).Styled
	good  = ansi.Style{}.Bold().ForegroundColor(ansi.Green).Styled
	bad   = ansi.Style{}.Bold().ForegroundColor(ansi.Red).Styled
	amber = ansi.Style{}.ForegroundColor(ansi.Yellow).Styled

	directionColours = map[string]func(string) string{
		"egress":  ansi.Style{}.ForegroundColor(ansi.Cyan).Styled,
		"ingress": ansi.Style{}.ForegroundColor(ansi.Magenta).Styled,
	}
	directionArrows = map[string]string{"egress": "↑", "ingress": "↓"}
)

const (
	tallestChart = 10
	mostBusiest  = 20
	footerFrom   = 10 // lines of the terminal
)

// screen draws exactly the terminal's height, and never more than its width.
func (m *model) screen() string {
	lines := m.waiting()
	if i := m.find(m.chosen); i >= 0 {
		d := m.daemons[i]
		lines = append(d.heading(m.width), probes(d.status.Probes)...)
		lines = append(lines, d.body(m.width, m.height-len(lines)-1)...)
	}
	lines = append(lines, make([]string, m.height)...)[:m.height]
	if m.height >= footerFrom {
		lines[m.height-1] = m.footer()
	}
	for i := range lines {
		lines[i] = ansi.Truncate(lines[i], m.width, "…")
	}
	return strings.Join(lines, "\n")
}

func (m *model) waiting() []string {
	news := statusview.NoDaemon
	switch {
	case m.failure != nil:
		news = statusview.Plain(m.failure.Error())
	case m.chosen.dev != "":
		news = "shaping is off: the daemon on " + statusview.Plain(m.chosen.dev) + " has stopped"
	}
	return slices.Concat([]string{badge(" sluice "), ""}, alarm(news, m.width), []string{faint("Waiting for it to start.")})
}

func alarm(news string, width int) []string {
	lines := strings.Split(ansi.Wrap(news, width, ""), "\n")
	for i := range lines {
		lines[i] = bad(lines[i])
	}
	return lines
}

func (d *daemon) heading(width int) []string {
	s := &d.status
	title, process := badge(" sluice ")+" "+bold(statusview.Plain(s.Dev)), ""
	if s.PID != 0 {
		process = faint(statusview.Process(s))
	}
	if s.Shaping {
		return []string{spread(title+"  "+good("● "+statusview.State(s)), process, width)}
	}
	return append([]string{spread(title, process, width)}, alarm(statusview.State(s), width)...)
}

func (m *model) footer() string {
	keys, where := bold("q")+faint(" quit  ")+bold("space")+faint(" pause"), ""
	if i := m.find(m.chosen); len(m.daemons) > 1 || len(m.daemons) == 1 && i < 0 {
		keys += bold("  tab") + faint(" next daemon")
		if i >= 0 {
			where = faint(fmt.Sprintf("%d of %d, netns %d", i+1, len(m.daemons), m.chosen.netns))
		}
	}
	if m.paused {
		keys = badge(" paused ") + " " + keys
	}
	return spread(keys, where, m.width)
}

// spread puts two texts at the ends of a line, or only the first if both do not fit.
func spread(left, right string, width int) string {
	if room := width - ansi.StringWidth(right); room > ansi.StringWidth(left) {
		return format.Pad(left, room) + right
	}
	return left
}

// part is a piece of the screen that can use more lines.
type part struct {
	size, most int
	cost       int // lines for each step of its size
	setUp      int // more lines for its first step
}

// share grows the parts in turn until the lines run out.
func share(lines int, parts ...*part) {
	for grew := true; grew; {
		grew = false
		for _, p := range parts {
			cost := p.cost
			if p.size == 0 {
				cost += p.setUp
			}
			if p.size < p.most && cost <= lines {
				p.size, lines, grew = p.size+1, lines-cost, true
			}
		}
	}
}

func (d *daemon) body(width, height int) (lines []string) {
	directions := statusview.Directions(&d.status)
	if len(directions) == 0 {
		return nil
	}
	classes, parts := make([]part, len(directions)), []*part{}
	for i, direction := range directions {
		classes[i] = part{most: len(direction.Classes), cost: 1}
		parts = append(parts, &classes[i], &classes[i]) // classes come first, so they get two turns
	}
	charts := part{most: tallestChart, cost: len(directions)}
	busiest := part{most: mostBusiest, cost: 1, setUp: 1}
	if width < sideBySideFrom {
		busiest.cost, busiest.setUp = 2, 2
	}
	share(height-len(directions)*leastDirectionLines, append(parts, &charts, &busiest)...)

	for i, direction := range directions {
		lines = append(lines, d.direction(direction, width, charts.size, classes[i].size)...)
	}
	return append(lines, busiestPanels(directions, width, busiest.size)...)
}
