// Package top is the live view of "sluice top".
package top

import (
	"errors"
	"slices"
	"time"

	tea "charm.land/bubbletea/v2"

	"sluice/internal/daemon/control"
)

// refreshInterval is the daemon's own interval between samples.
const refreshInterval = time.Second

// Run shows what ask returns, every second, until the user quits.
func Run(ask func() ([]control.Status, error)) error {
	_, err := tea.NewProgram(&model{ask: ask}, tea.WithFPS(20)).Run()
	if errors.Is(err, tea.ErrInterrupted) {
		return nil
	}
	return err
}

type model struct {
	ask           func() ([]control.Status, error)
	width, height int
	paused        bool

	daemons []*daemon
	chosen  identity // outlives its daemon, so that the view returns to one that restarts
	failure error
}

type identity struct {
	dev   string
	netns uint64
}

// daemon is the latest status of a daemon, and what came before.
type daemon struct {
	status  control.Status
	history map[series]history
}

func (d *daemon) identity() identity { return identity{d.status.Dev, d.status.Netns} }

type answer struct {
	statuses []control.Status
	err      error
}

func (m *model) poll() tea.Msg {
	statuses, err := m.ask()
	return answer{statuses, err}
}

func (m *model) Init() tea.Cmd { return m.poll }

func (m *model) Update(message tea.Msg) (tea.Model, tea.Cmd) {
	switch message := message.(type) {
	case tea.WindowSizeMsg:
		m.width, m.height = message.Width, message.Height
	case answer:
		if !m.paused {
			m.take(message)
		}
		return m, tea.Every(refreshInterval, func(time.Time) tea.Msg { return m.poll() })
	case tea.KeyPressMsg:
		return m, m.press(message.String())
	}
	return m, nil
}

func (m *model) press(key string) tea.Cmd {
	switch key {
	case "q", "esc", "ctrl+c":
		return tea.Quit
	case "ctrl+z":
		return tea.Suspend
	case "space", "p":
		m.paused = !m.paused
	case "tab", "right":
		m.step(+1)
	case "shift+tab", "left":
		m.step(-1)
	}
	return nil
}

func (m *model) step(by int) {
	if n := len(m.daemons); n > 0 {
		m.chosen = m.daemons[(m.find(m.chosen)+by+n)%n].identity()
	}
}

// find returns -1 for a daemon that is not running.
func (m *model) find(who identity) int {
	return slices.IndexFunc(m.daemons, func(d *daemon) bool { return d.identity() == who })
}

func (m *model) take(a answer) {
	var daemons []*daemon
	if a.err == nil {
		for _, status := range a.statuses {
			d := &daemon{status: status}
			if i := m.find(d.identity()); i >= 0 {
				d.history = m.daemons[i].history
			}
			d.remember()
			daemons = append(daemons, d)
		}
	}
	m.daemons, m.failure = daemons, a.err
	if m.chosen == (identity{}) {
		m.step(+1)
	}
}

func (m *model) View() tea.View {
	view := tea.NewView(m.screen())
	view.AltScreen = true
	return view
}
