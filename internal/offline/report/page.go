package report

import (
	"embed"
	"html/template"
	"io"
	"math"

	"sluice/internal/offline/replay"
	"sluice/policy"
)

// The charts are drawn by uPlot 1.6.32, by Leon Sorokin, under the MIT licence in assets/uPlot.LICENSE.
//
//go:embed assets
var assets embed.FS

// Like the bins of the series, these are shared among the lanes, so that no page reaches 2 MB.
const (
	pageTableRows   = 160
	maxTableRows    = 50
	pagePolicyLines = 160
)

type page struct {
	Name, Extent, Caveat string
	Warnings             []string
	Summary              table
	Lanes                []pageLane
	Charts               chartData

	Licence                string
	LibraryStyle, Style    template.CSS
	Library, Model, Script template.JS
}

type pageLane struct {
	Name, Policy   string
	Classes, Flows table
}

// chartData is what assets/model.js reads. Times are in seconds.
type chartData struct {
	Percentiles []float64   `json:"percentiles"`
	Lanes       []chartLane `json:"lanes"`
}

type chartLane struct {
	Name        string      `json:"name"`
	InPackets   bool        `json:"inPackets"`
	Rate        float64     `json:"rate"` // bytes or packets a second; 0 for none
	Pace        float64     `json:"pace"`
	Bucket      *chartMeter `json:"bucket"`
	Percentiles []float32   `json:"percentiles"`
	Width       float64     `json:"width"`
	Bins        [][11]any   `json:"bins"`
}

type chartMeter struct {
	Class     string `json:"class"` // empty for the whole direction
	Burst     int64  `json:"burst"`
	InPackets bool   `json:"inPackets"`
}

// HTML writes one self-contained page. The replay must have kept its detail.
func HTML(w io.Writer, name string, result *replay.Result) error {
	layout, err := template.ParseFS(assets, "assets/page.html")
	if err != nil {
		return err
	}
	lanes := lanesOf(result)
	p := page{
		Name: label(name), Extent: extent(result), Caveat: caveat, Warnings: result.Warnings,
		Summary: summaryTable(result, lanes), Charts: chartData{Percentiles: chartPercentiles()},
		Licence: asset("uPlot.LICENSE"), LibraryStyle: template.CSS(asset("uPlot.min.css")), Library: template.JS(asset("uPlot.iife.min.js")),
		Style: template.CSS(asset("page.css")), Model: template.JS(asset("model.js")), Script: template.JS(asset("charts.js")),
	}
	rows := min(pageTableRows/len(lanes), maxTableRows)
	for _, l := range lanes {
		p.Lanes = append(p.Lanes, pageLane{l.name, l.policyText(pagePolicyLines / len(lanes)), l.classTable(rows), l.flowTable(rows)})
		p.Charts.Lanes = append(p.Charts.Lanes, l.chart(p.Charts.Percentiles))
	}
	return layout.Execute(w, p)
}

func asset(name string) string {
	content, err := assets.ReadFile("assets/" + name)
	if err != nil {
		panic(err) // the names are constants, and the files are in the binary
	}
	return string(content)
}

// chartPercentiles crowd towards 99.9, as the chart's axis does.
func chartPercentiles() (percentiles []float64) {
	const stepsPerNine = 20
	for step := range 3*stepsPerNine + 1 {
		percentiles = append(percentiles, math.Round(1e4-1e4*math.Pow(10, -float64(step)/stepsPerNine))/100)
	}
	return percentiles
}

func (l namedLane) chart(percentiles []float64) chartLane {
	series, root := l.Series, &l.Policy.Classes[0]
	inChartUnits := func(r policy.Rate) float64 {
		if r.Packets != series.InPackets {
			return 0
		}
		return r.PerSecond()
	}
	c := chartLane{
		Name: l.name, InPackets: series.InPackets, Rate: inChartUnits(root.Meter.Rate), Pace: inChartUnits(root.Pace),
		Width: series.Width.Seconds(), Bins: make([][11]any, len(series.Bins)),
	}
	if metered := series.Metered; metered != nil {
		c.Bucket = &chartMeter{Burst: metered.Meter.Burst, InPackets: metered.Meter.Rate.Packets}
		if metered != root {
			c.Bucket.Class = label(metered.Name)
		}
	}
	for _, percent := range percentiles {
		c.Percentiles = append(c.Percentiles, float32(l.Total.Delay.Percentile(percent).Seconds()))
	}
	for i, b := range series.Bins {
		c.Bins[i] = [...]any{
			int64(b.Start / series.Width), b.Offered, b.Shaped, b.Marked, b.Dropped, float32(b.MaxDelay.Seconds()),
			b.MaxBacklog, b.LastBacklog, b.FirstTokens, b.MinTokens, b.LastTokens,
		}
	}
	return c
}
