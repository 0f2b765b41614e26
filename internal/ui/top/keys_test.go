package top

import (
	"fmt"
	"strings"
	"testing"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"sluice/internal/daemon/api"
)

// watching is a model whose questions are answered at once, as a daemon answers them.
type watching struct{ *model }

func watch(t *testing.T, interfaces int, classes []api.Class) watching {
	ask := func(asked api.Query) (statuses []api.Status, _ error) {
		for i := range interfaces {
			s, q := api.Status{Dev: fmt.Sprint("veth", i), Daemon: "pods", PID: 1, Shaping: true, Egress: new(api.Direction)}, asked
			if q.Focus != s.Dev {
				q = api.Query{Totals: true}
			}
			var chosen []int
			chosen, s.Egress.Selection = q.Choose(classes)
			for _, index := range chosen {
				s.Egress.Classes = append(s.Egress.Classes, classes[index])
			}
			s.Egress.Achieved.BitsPerSecond, statuses = float64(i), append(statuses, s)
		}
		if asked.Most > 24 || asked.Most == 0 && !asked.Totals {
			t.Errorf("more than a screenful was asked for: %+v", asked)
		}
		return statuses, nil
	}
	w := watching{&model{ask: ask, width: 80, height: 24}}
	w.send(tea.WindowSizeMsg{Width: 80, Height: 24})
	return w
}

func (w watching) send(message tea.Msg) {
	if _, next := w.Update(message); next != nil {
		w.send(next())
	}
}

// press takes the names of keys, or text to type.
func (w watching) press(keys ...string) *model {
	codes := map[string]rune{"down": tea.KeyDown, "up": tea.KeyUp, "pgdown": tea.KeyPgDown, "end": tea.KeyEnd, "enter": tea.KeyEnter, "esc": tea.KeyEscape, "backspace": tea.KeyBackspace}
	for _, key := range keys {
		if code, ok := codes[key]; ok {
			w.send(tea.KeyPressMsg{Code: code})
			continue
		}
		for _, c := range key {
			w.send(tea.KeyPressMsg{Code: c, Text: string(c)})
		}
	}
	return w.model
}

// subscribers are under one tower, and each is busier than the one before.
func subscribers(n int) []api.Class {
	classes := []api.Class{{Name: "tower", Path: "/tower", Depth: 1}}
	for i := range n {
		name := fmt.Sprint("q名-", i)
		classes = append(classes, api.Class{Name: name, Path: "/tower/" + name, Depth: 2, Leaf: true, Achieved: api.Rate{BitsPerSecond: float64(1 + i)}})
	}
	classes[8].Quota = &api.Quota{Bytes: 50e9, UsedBytes: 40e9}
	return classes
}

func TestClassesCanBeScrolledSortedSearchedAndOpened(t *testing.T) {
	w := watch(t, 1, subscribers(10_000))
	shows(t, w.press("down"), "1-19 of 10001 classes", "q名-9999", "by rate")
	shows(t, w.press("pgdown", "pgdown"), "21-39 of 10001 classes", "q名-9961")
	shows(t, w.press("end"), "9983-10001 of 10001", "tower/")
	shows(t, w.press("SSS", "enter"), "egress tower/q名-7 ", "80% of 50GB")
	shows(t, w.press("esc"), "by quota")
	shows(t, w.press("/Q名-12x", "backspace"), "1-19 of 111 found")
	shows(t, w.press("34", "enter", "enter"), "egress tower/q名-1234 ")
	if w.press("esc", "esc", "esc"); w.back() {
		t.Error("there is still a step to undo")
	}
}

func TestOneOfManyInterfacesCanBeFoundAndOpened(t *testing.T) {
	w := watch(t, 200, subscribers(10))
	shows(t, w.model, "shaping 200 interfaces", "1-20 of 200 interfaces", "veth199")
	shows(t, w.press("/veth7", "enter", "down", "enter"), "veth78  ● shaping", "└ tower")
	shows(t, w.press("esc"), "11 of 200 interfaces")
}

func TestPastedTextStaysText(t *testing.T) {
	w := watch(t, 1, subscribers(10))
	w.press("/")
	w.send(tea.PasteMsg{Content: "\x1b]0;x\a\u202e"})
	shows(t, w.model, `/\x1b]0;x\a\u202e`, "0 of 11 classes")
	if screen := w.press("enter", "enter", "down").screen(); strings.ContainsAny(ansi.Strip(screen), "\a\u202e") || strings.Contains(screen, "\x1b]") {
		t.Errorf("%q", screen)
	}
}
