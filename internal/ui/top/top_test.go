package top

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"sluice/internal/daemon/api"
)

func busy(dev string, classes int) api.Status {
	d := &api.Direction{
		Class: api.Class{Pace: &api.Rate{BitsPerSecond: 2e6}, Achieved: api.Rate{BitsPerSecond: 1e6, PacketsPerSecond: 90}, Delay: &api.Delay{P99: 3e6}},
		Hosts: []api.Host{{Address: "192.0.2.7", Sender: true, BitsPerSecond: 1e6}},
		Flows: []api.Flow{{Proto: 6, Src: "[2001:db8:aaaa:bbbb:cccc::1]:40000", Dst: "[2001:db8:aaaa:bbbb:cccc::2]:443", Class: "web", BitsPerSecond: 1e6}},
	}
	for i := range classes {
		d.Classes = append(d.Classes, api.Class{Name: fmt.Sprint("名前-", i), Depth: 1, Achieved: d.Achieved})
	}
	return api.Status{Dev: dev, PID: 1, Shaping: true, Egress: d, Ingress: d}
}

func after(messages ...tea.Msg) *model {
	m := &model{width: 80, height: 24}
	for _, message := range messages {
		m.Update(message)
	}
	return m
}

func running(statuses ...api.Status) answer { return answer{statuses: statuses} }

func shows(t *testing.T, m *model, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if screen := ansi.Strip(m.screen()); !strings.Contains(screen, want) {
			t.Errorf("no %q in\n%s", want, screen)
		}
	}
}

func TestTheScreenFitsAnyTerminal(t *testing.T) {
	for _, m := range []*model{after(), after(running(busy("eth0", 0))), after(running(busy("eth0", 30))), after(running(api.Status{Dev: "frozen"}))} {
		for m.width = 0; m.width < 200; m.width += 1 + m.width/12 {
			for _, m.height = range []int{0, 1, 5, 12, 24, 60} {
				lines := strings.Split(m.screen(), "\n")
				if len(lines) != max(m.height, 1) || slices.ContainsFunc(lines, func(line string) bool { return ansi.StringWidth(line) > m.width }) {
					t.Fatalf("at %d×%d:\n%s", m.width, m.height, m.screen())
				}
			}
		}
	}
}

func TestEverythingHasAPlaceAt80By24(t *testing.T) {
	shows(t, after(running(busy("eth0", 10_000))), "● shaping", "↑ egress", "↓ ingress", "2.00Mbit┤", "3.00ms┤", "of 10000 classes", "名前-0",
		"from 192.0.2.7", "tcp  [2001:db8:", "::2]:443", "q quit")
}

func TestTheViewWaitsForItsDaemonAndTabMovesOn(t *testing.T) {
	both, tab := running(busy("eth0", 0), busy("eth1", 0)), tea.KeyPressMsg{Code: tea.KeyTab}
	shows(t, after(running()), "no daemon is running")
	shows(t, after(answer{err: errors.New("no \x1b[2J answer")}), `no \x1b[2J answer`)
	shows(t, after(both, tab), "eth1", "2 of 2")
	shows(t, after(both, tab, running(busy("eth0", 0))), "the daemon on eth1 has stopped", "tab next")
	shows(t, after(both, tab, running(), both), "eth1  ● shaping")
	shows(t, after(both, tea.KeyPressMsg{Code: tea.KeySpace}, running()), "eth0  ● shaping", "paused")
}

func TestBarsRiseInEighthsAndNeverHideATrickle(t *testing.T) {
	got, want := history{9, 0, 0.01, 4, 8, 12, 16}.bars(6, 2, 16), []string{"    ▄█", " ▁▄███"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAFlowIsNamedByItsServiceOrElseItsUser(t *testing.T) {
	for cgroup, want := range map[string]string{
		"system.slice/backup.service/worker":                     "tcp  backup.service 192.0.2.7:1",
		"user.slice/user-1000.slice/user@1000.service/app.scope": "tcp  ada 192.0.2.7:1",
	} {
		status := busy("eth0", 0)
		status.Egress.Flows = []api.Flow{{Proto: 6, Src: "192.0.2.7:1", Dst: "192.0.2.8:2", User: "ada", Cgroup: cgroup, BitsPerSecond: 1e6}}
		shows(t, after(running(status)), want)
	}
}
