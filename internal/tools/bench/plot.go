//go:build linux

package main

import (
	"bytes"
	_ "embed"
	"html/template"
	"math"
	"os"
	"slices"
)

//go:embed plot.svg.tmpl
var plotTemplate string

// The plot's geometry, in pixels. Its axis is logarithmic, with tbf at the origin.
const (
	plotTop, plotRowHeight  = 64, 28
	plotOrigin, perDoubling = 560.0, 42.0
	leastRatio, mostRatio   = 1.0 / 4, 256.0
)

type bar struct {
	Title, Label string
	Y            int
	X, Width     float64
	Wins         bool
}

type gridLine struct {
	X     float64
	Label string
}

func plotX(ratio float64) float64 {
	return math.Round(plotOrigin + perDoubling*math.Log2(min(max(ratio, leastRatio), mostRatio)))
}

// bars says for each figure how many times better than tbf, or with classes htb, the first Sluice is.
func (r report) bars() (bars []bar) {
	first := slices.IndexFunc(r.contenders, func(c contender) bool { return c.kind == sluice })
	if first < 0 {
		return nil
	}
	name := r.contenders[first].name
	for _, row := range r.rows() {
		rival := tbf
		if row.reference == htb {
			rival = htb
		}
		advantage := row.ratio(name, rival).median
		if row.better == nearerZero || math.IsNaN(advantage) {
			continue
		}
		if row.better == lower {
			advantage = 1 / advantage
		}
		end := plotX(advantage)
		bars = append(bars, bar{
			Title: row.title, Label: row.number(row.of(name).median) + " against " + row.number(row.of(rival).median) + " " + row.unit,
			Y: plotTop + len(bars)*plotRowHeight, X: min(end, plotOrigin), Width: max(math.Abs(end-plotOrigin), 1), Wins: advantage >= 1,
		})
	}
	return bars
}

func (r report) plot(path string) error {
	bars := r.bars()
	bottom := plotTop + len(bars)*plotRowHeight
	grid := []gridLine{{plotX(0.25), "¼"}, {plotX(1), "equal"}, {plotX(4), "4×"}, {plotX(16), "16×"}, {plotX(64), "64×"}, {plotX(256), "256×"}}
	var svg bytes.Buffer
	err := template.Must(template.New("plot").Parse(plotTemplate)).Execute(&svg, map[string]any{
		"Bars": bars, "Grid": grid, "Origin": plotOrigin, "Top": plotTop - 6, "Bottom": bottom, "Height": bottom + 32,
	})
	if err != nil {
		return err
	}
	return os.WriteFile(path, svg.Bytes(), 0o644)
}
