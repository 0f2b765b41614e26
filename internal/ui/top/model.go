// Package top is the live view of "sluice top".
package top

import (
	"errors"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"sluice/internal/daemon/api"
)

// refreshInterval is the daemon's own interval between samples.
const refreshInterval = time.Second

// Run shows what ask returns, every second, until the user quits. It begins within a class, if one is named.
func Run(ask func(api.Query) ([]api.Status, error), class string) error {
	_, err := tea.NewProgram(&model{ask: ask, place: place{class: class}}, tea.WithFPS(20)).Run()
	if errors.Is(err, tea.ErrInterrupted) {
		return nil
	}
	return err
}

type model struct {
	ask    func(api.Query) ([]api.Status, error)
	asked  api.Query // last
	asking bool
	due    bool // a second has begun since

	width, height  int
	paused, typing bool

	daemons []*daemon
	chosen  identity // outlives its daemon, so that the view returns to one that restarts
	failure error

	interfaces             list
	overview, fromOverview bool // the interfaces are shown; they were, before the chosen one

	place
	above []place // to go back to
	side  int     // which direction has the cursor
}

// place is a view of an interface's classes.
type place struct {
	class   string // empty for all
	classes list
}

type identity struct {
	dev   string
	netns uint64
}

// daemon is the latest status of an interface, and what came before.
type daemon struct {
	status  api.Status
	history map[series]history
}

func (d *daemon) identity() identity { return identity{d.status.Dev, d.status.Netns} }

type tick struct{}

type answer struct {
	statuses []api.Status
	err      error
	wanted   bool // the user has asked for something else, so even a pause shows it
	extra    bool // it comes between two seconds, so it is not charted
}

// query asks for what the screen can hold, and only of the interface that is on it.
func (m *model) query() api.Query {
	if m.overview || m.chosen == (identity{}) {
		return api.Query{Totals: true}
	}
	q := m.classes.query(m.height)
	q.Busiest, q.Class, q.Focus = true, m.class, m.chosen.dev
	return q
}

// poll asks if the answer could have changed. One question at a time lets a held key outrun the daemon harmlessly.
func (m *model) poll() tea.Cmd {
	q := m.query()
	if m.asking || !m.due && q == m.asked {
		return nil
	}
	a := answer{wanted: q != m.asked, extra: !m.due}
	m.asked, m.asking, m.due = q, true, false
	return func() tea.Msg {
		a.statuses, a.err = m.ask(q)
		return a
	}
}

func (m *model) Init() tea.Cmd { return func() tea.Msg { return tick{} } }

func (m *model) Update(message tea.Msg) (tea.Model, tea.Cmd) {
	var next tea.Cmd
	switch message := message.(type) {
	case tea.WindowSizeMsg:
		m.width, m.height = message.Width, message.Height
	case tick:
		m.due, next = true, tea.Every(refreshInterval, func(time.Time) tea.Msg { return tick{} })
	case answer:
		if m.asking = false; !m.paused || message.wanted {
			m.take(message)
		}
	case tea.KeyPressMsg:
		next = m.press(message)
	case tea.PasteMsg:
		if l := m.list(); m.typing {
			l.find(l.search + strings.TrimSpace(message.Content))
		}
	}
	// The list may have shrunk, or the terminal.
	if l, settled := m.list(), !m.asking && m.query() == m.asked; settled && l.pointing {
		rows, page := m.size()
		if l.isList() || m.listsInterfaces() {
			l.move(0, rows, page)
		} else {
			l.move(0, page, page)
		}
	}
	return m, tea.Batch(next, m.poll())
}

func (m *model) step(by int) {
	if n := len(m.daemons); n > 0 {
		m.chosen, m.overview = m.daemons[(m.find(m.chosen)+by+n)%n].identity(), false
	}
}

// find returns -1 for a daemon that is not running.
func (m *model) find(who identity) int {
	return slices.IndexFunc(m.daemons, func(d *daemon) bool { return d.identity() == who })
}

// current returns the chosen one, or nil if it is not running.
func (m *model) current() *daemon {
	if i := m.find(m.chosen); i >= 0 {
		return m.daemons[i]
	}
	return nil
}

func (m *model) take(a answer) {
	var daemons []*daemon
	if a.err == nil {
		for _, status := range a.statuses {
			d := &daemon{status: status}
			if i := m.find(d.identity()); i >= 0 {
				d.history = m.daemons[i].history
			}
			if !a.extra {
				d.remember()
			}
			daemons = append(daemons, d)
		}
	}
	m.daemons, m.failure = daemons, a.err
	if m.chosen == (identity{}) {
		m.step(+1)
		m.overview = m.class == "" && len(daemons) > 1 && slices.ContainsFunc(daemons, func(d *daemon) bool { return d.status.Daemon != "" })
	}
}

func (m *model) View() tea.View {
	view := tea.NewView(m.screen())
	view.AltScreen = true
	return view
}
