package top

import (
	"cmp"
	"fmt"
	"strings"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"sluice/internal/daemon/api"
	"sluice/internal/ui/statusview"
)

// list returns the one that is on the screen.
func (m *model) list() *list {
	if m.listsInterfaces() {
		return &m.interfaces
	}
	return &m.classes
}

func (m *model) press(key tea.KeyPressMsg) tea.Cmd {
	name, l := key.String(), m.list()
	if m.typing && m.edit(key) {
		return nil
	}
	switch name {
	case "q", "ctrl+c":
		return tea.Quit
	case "esc":
		if !m.back() {
			return tea.Quit
		}
	case "ctrl+z":
		return tea.Suspend
	case "space", "p":
		m.paused = !m.paused
	case "tab", "right":
		m.step(+1)
	case "shift+tab", "left":
		m.step(-1)
	case "i":
		m.overview = !m.overview
	case "/":
		m.typing = true
	case "s":
		l.sort(+1)
	case "S":
		l.sort(-1)
	case "r":
		l.order, l.reverse, l.cursor, l.skip = cmp.Or(l.order, api.ByRate), !l.reverse, 0, 0
	case "d":
		m.side, l.pointing = m.side+1, true
	case "enter":
		m.open()
	default:
		m.scroll(name)
	}
	return nil
}

// edit takes a key while a search is typed, and reports whether it was for that.
func (m *model) edit(key tea.KeyPressMsg) bool {
	switch l := m.list(); key.String() {
	case "enter":
		m.typing = false
	case "esc":
		m.typing = false
		l.find("")
	case "ctrl+u":
		l.find("")
	case "backspace", "ctrl+h":
		l.erase()
	default:
		if key.Text == "" {
			return false
		}
		l.find(l.search + key.Text)
	}
	return true
}

// size returns how many rows the cursor can reach, and how many are on the screen.
func (m *model) size() (rows, page int) {
	if m.listsInterfaces() {
		_, selection := m.listedInterfaces()
		return selection.Matching, m.height - interfaceListLines
	}
	if d := m.current(); d != nil {
		if l := m.layout(d); len(l.directions) > 0 {
			side := l.classes[m.side%len(l.classes)]
			return side.most, side.size
		}
	}
	return 0, 0
}

func (m *model) scroll(key string) {
	l := m.list()
	rows, page := m.size()
	by, ok := map[string]int{
		"down": +1, "j": +1, "up": -1, "k": -1, "pgdown": +page, "pgup": -page, "end": +rows, "G": +rows, "home": -rows, "g": -rows,
	}[key]
	if !ok {
		return
	}
	if l == &m.classes {
		if !l.isList() && rows > page {
			l.order = api.ByRate // an outline of the busiest has no next page
			rows, page = m.size()
		}
		if !l.pointing && by == +1 {
			by = 0
		}
	}
	l.pointing = true
	l.move(by, rows, page)
}

// open shows only the interface or the class under the cursor.
func (m *model) open() {
	if m.listsInterfaces() {
		if listed, selection := m.listedInterfaces(); len(listed) > 0 {
			s := listed[min(max(m.interfaces.cursor-selection.Skipped, 0), len(listed)-1)]
			m.chosen, m.overview, m.fromOverview = identity{s.Dev, s.Netns}, false, true
		}
		return
	}
	d := m.current()
	if d == nil || !m.classes.pointing {
		return
	}
	l := m.layout(d)
	if len(l.directions) == 0 {
		return
	}
	side := m.side % len(l.directions)
	if rows := l.directions[side].Rows(l.classes[side].size)[1:]; len(rows) > 0 {
		row := rows[min(max(m.classes.cursor-l.directions[side].Chosen().Skipped, 0), len(rows)-1)]
		m.above = append(m.above, m.place)
		m.place = place{class: row.Path}
	}
}

// back undoes the last step, and reports whether there was one.
func (m *model) back() bool {
	switch l := m.list(); {
	case l.search != "":
		l.find("")
	case m.listsInterfaces():
		return false
	case *l != list{}:
		*l = list{}
	case len(m.above) > 0:
		m.place, m.above = m.above[len(m.above)-1], m.above[:len(m.above)-1]
	case m.fromOverview:
		m.overview = true
	default:
		return false
	}
	return true
}

// footer says how the list is searched and sorted, and then names as many keys as fit.
func (m *model) footer() string {
	l, line := m.list(), ""
	if m.paused {
		line = badge(" paused ") + " "
	}
	if m.typing {
		return line + bold("/") + statusview.Plain(l.search) + inverse(" ") + faint("  enter keeps it, esc drops it")
	}
	if state := l.describe(m.listsInterfaces()); state != "" {
		line += badge(" "+state+" ") + " "
	}
	where, i := "", m.find(m.chosen)
	if i >= 0 && len(m.daemons) > 1 && !m.listsInterfaces() {
		where = faint(fmt.Sprintf("%d of %d, netns %d", i+1, len(m.daemons), m.chosen.netns))
	}
	for _, hint := range m.hints() {
		key, what, _ := strings.Cut(hint, " ")
		if longer := line + bold(key) + faint(" "+what+"  "); ansi.StringWidth(longer+where) <= m.width || key == "q" {
			line = longer
		}
	}
	return spread(strings.TrimSpace(line), where, m.width)
}

// hints are the keys that would do something now, the most needed first.
func (m *model) hints() []string {
	hints, l := []string{"q quit"}, m.list()
	offer := func(condition bool, more ...string) {
		if condition {
			hints = append(hints, more...)
		}
	}
	rows, _ := m.size()
	overview, d := m.listsInterfaces(), m.current()
	offer(l.search != "" || !overview && (*l != list{} || len(m.above) > 0 || m.fromOverview), "esc back")
	offer(!overview && (len(m.daemons) > 1 || len(m.daemons) == 1 && d == nil), "tab next")
	offer(rows > 0 && (overview || l.pointing), "enter open")
	offer(rows > 0 || l.search != "", "/ search", "s sort", "↑↓ scroll")
	offer(true, "space pause")
	offer(l.isList() || overview, "r reverse")
	offer(!overview && l.pointing && d != nil && d.status.Egress != nil && d.status.Ingress != nil, "d direction")
	offer(!overview && len(m.daemons) > 1, "i interfaces")
	return hints
}

// describe is empty for an outline.
func (l *list) describe(alwaysSorted bool) string {
	if !l.isList() && !alwaysSorted {
		return ""
	}
	text := "by " + string(cmp.Or(l.order, api.ByRate))
	if l.reverse {
		text += ", reversed"
	}
	if l.search != "" {
		text = "/" + statusview.Plain(l.search) + " " + text
	}
	return text
}
