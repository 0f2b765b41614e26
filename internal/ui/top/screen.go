package top

import (
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"sluice/internal/format"
	"sluice/internal/ui/statusview"
)

// The terminal's own sixteen colours suit its background, whichever that is.
var (
	bold    = ansi.Style{}.Bold().Styled
	faint   = ansi.Style{}.Faint().Styled
	inverse = ansi.Style{}.Reverse(true).Styled
	badge   = ansi.Style{}.Bold().Reverse(true).Styled
	good    = ansi.Style{}.Bold().ForegroundColor(ansi.Green).Styled
	bad     = ansi.Style{}.Bold().ForegroundColor(ansi.Red).Styled
	amber   = ansi.Style{}.ForegroundColor(ansi.Yellow).Styled

	directionColours = map[string]func(string) string{
		"egress":  ansi.Style{}.ForegroundColor(ansi.Cyan).Styled,
		"ingress": ansi.Style{}.ForegroundColor(ansi.Magenta).Styled,
	}
)

const (
	tallestChart = 10
	mostBusiest  = 20
	footerFrom   = 10 // lines of the terminal
)

// screen draws exactly the terminal's height, and never more than its width.
func (m *model) screen() string {
	lines := m.waiting()
	if d := m.current(); m.listsInterfaces() {
		lines = m.interfaceList()
	} else if d != nil {
		lines = append(d.heading(m.width), m.body(d)...)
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
	message := statusview.NoDaemon
	switch {
	case m.failure != nil:
		message = statusview.Plain(m.failure.Error())
	case m.chosen.dev != "":
		message = "shaping is off: the daemon on " + statusview.Plain(m.chosen.dev) + " has stopped"
	}
	return slices.Concat([]string{badge(" sluice "), ""}, alarm(message, m.width), []string{faint("Waiting for it to start.")})
}

func alarm(message string, width int) []string {
	lines := strings.Split(ansi.Wrap(message, width, ""), "\n")
	for i := range lines {
		lines[i] = bad(lines[i])
	}
	return lines
}

func (d *daemon) heading(width int) []string {
	s := &d.status
	title, process := badge(" sluice ")+" "+bold(statusview.Name(s)), ""
	if s.PID != 0 {
		process = faint(statusview.Process(s))
	}
	if s.Shaping {
		return append([]string{spread(title+"  "+good("● "+statusview.State(s)), process, width)}, probes(s.Probes)...)
	}
	return slices.Concat([]string{spread(title, process, width)}, alarm(statusview.State(s), width), probes(s.Probes))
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

// share grows the parts in turn until the lines run out, and returns those that are left.
func share(lines int, parts ...*part) int {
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
	return lines
}

// layout is how many lines the parts of an interface's screen get.
type layout struct {
	directions      []statusview.Direction
	classes         []part // of each of them
	charts, busiest part
}

func (m *model) layout(d *daemon) *layout {
	l := &layout{directions: statusview.Directions(&d.status), busiest: part{most: mostBusiest, cost: 1, setUp: 1}}
	if m.class != "" {
		l.directions = slices.DeleteFunc(l.directions, func(direction statusview.Direction) bool { return direction.Within() == "" })
	}
	l.classes, l.charts = make([]part, len(l.directions)), part{most: tallestChart, cost: len(l.directions)}
	if m.width < sideBySideFrom {
		l.busiest.cost, l.busiest.setUp = 2, 2
	}
	var classes []*part
	for i, direction := range l.directions {
		l.classes[i] = part{most: direction.Chosen().Matching, cost: 1}
		classes = append(classes, &l.classes[i], &l.classes[i]) // classes come first, so they get two turns
	}
	lines := m.height - len(d.heading(m.width)) - 1 - len(l.directions)*leastDirectionLines
	if m.classes.isList() {
		lines = share(lines, classes...)
	}
	share(lines, append(classes, &l.charts, &l.busiest)...)
	return l
}

func (m *model) body(d *daemon) (lines []string) {
	l := m.layout(d)
	if len(l.directions) == 0 {
		if m.class != "" {
			return []string{"", faint("It has no class " + statusview.Plain(strings.TrimPrefix(m.class, "/")) + ".")}
		}
		return nil
	}
	for i, direction := range l.directions {
		cursor := -1
		if m.classes.pointing && i == m.side%len(l.directions) {
			cursor = m.classes.cursor
		}
		lines = append(lines, d.direction(direction, m.width, l.charts.size, l.classes[i].size, cursor)...)
	}
	return append(lines, busiestPanels(l.directions, m.width, l.busiest.size)...)
}
