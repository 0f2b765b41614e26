package top

import (
	"math"
	"slices"
	"strings"

	"sluice/internal/daemon/api"
	"sluice/internal/ui/statusview"
)

const (
	chartSeconds     = 300
	sparklineSeconds = 60
)

// series names something that is charted.
type series struct {
	direction, class, path string
	delay                  bool // or else the rate achieved
}

func rateSeries(d statusview.Direction, c *api.Class) series {
	return series{direction: d.Name, class: c.Name, path: c.Path}
}

func delaySeries(d statusview.Direction) series {
	return series{direction: d.Name, path: d.Path, delay: true}
}

// history is a value for each second, the latest last.
type history []float64

func (h history) last(seconds int) history { return h[max(len(h)-seconds, 0):] }

func (h history) peak() float64 { return slices.Max(append(history{0}, h...)) }

// remember adds the status to the history, and forgets what has long been idle or off the screen.
func (d *daemon) remember() {
	next := map[series]history{}
	add := func(s series, value float64, seconds int) {
		if h := append(d.history[s], value).last(seconds); h.peak() > 0 {
			next[s] = h
		}
	}
	for _, direction := range statusview.Directions(&d.status) {
		add(rateSeries(direction, &direction.Class), direction.Achieved.BitsPerSecond, chartSeconds)
		p99 := 0.0
		if direction.Delay != nil && direction.Achieved.PacketsPerSecond > 0 {
			p99 = float64(direction.Delay.P99)
		}
		add(delaySeries(direction), p99, chartSeconds)
		for i := range direction.Classes {
			class := &direction.Classes[i]
			add(rateSeries(direction, class), class.Achieved.BitsPerSecond, sparklineSeconds)
		}
	}
	for s := range d.history {
		if next[s] == nil {
			add(s, 0, sparklineSeconds) // not measured, so a gap
		}
	}
	d.history = next
}

var eighths = []rune(" ▁▂▃▄▅▆▇█")

// bars draws the end of a history, a column a second, in lines whose top stands for full.
func (h history) bars(width, height int, full float64) []string {
	h = h.last(width)
	lines := make([]string, height)
	for i := range lines {
		below := 8 * (height - 1 - i)
		line := []rune(strings.Repeat(" ", width-len(h)))
		for _, value := range h {
			level := 0
			if value > 0 {
				level = max(int(math.Round(value/full*8*float64(height))), 1)
			}
			line = append(line, eighths[min(max(level-below, 0), 8)])
		}
		lines[i] = string(line)
	}
	return lines
}
