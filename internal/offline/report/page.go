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

// Like the bins of the series, these are shared among the directions, so that no page reaches 2 MB.
const (
	pageTableRows   = 160
	maxTableRows    = 50
	pagePolicyLines = 160
)

type page struct {
	Name, Extent, Caveat string
	Warnings             []string
	Summary, Checks      table
	Directions           []pageDirection
	Charts               chartData

	Licence                string
	LibraryStyle, Style    template.CSS
	Library, Model, Script template.JS
}

type pageDirection struct {
	Name, Policy   string
	Classes, Flows table
}

// chartData is what assets/model.js reads. Times are in seconds.
type chartData struct {
	Percentiles []float64        `json:"percentiles"`
	Directions  []chartDirection `json:"directions"`
}

type chartDirection struct {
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
	directions := directionsOf(result)
	p := page{
		Name: label(name), Extent: extent(result), Caveat: caveat, Warnings: result.Warnings,
		Summary: summaryTable(result, directions), Checks: checkTable(result), Charts: chartData{Percentiles: chartPercentiles()},
		Licence: asset("uPlot.LICENSE"), LibraryStyle: template.CSS(asset("uPlot.min.css")), Library: template.JS(asset("uPlot.iife.min.js")),
		Style: template.CSS(asset("page.css")), Model: template.JS(asset("model.js")), Script: template.JS(asset("charts.js")),
	}
	rows := min(pageTableRows/len(directions), maxTableRows)
	for _, d := range directions {
		p.Directions = append(p.Directions, pageDirection{d.name, d.policyText(pagePolicyLines / len(directions)), d.classTable(rows), d.flowTable(rows)})
		p.Charts.Directions = append(p.Charts.Directions, d.chart(p.Charts.Percentiles))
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

func (d namedDirection) chart(percentiles []float64) chartDirection {
	series, root := d.Series, &d.Policy.Classes[0]
	inChartUnits := func(r policy.Rate) float64 {
		if r.Packets != series.InPackets || r.IsUnlimited() {
			return 0
		}
		return r.PerSecond()
	}
	c := chartDirection{
		Name: d.name, InPackets: series.InPackets, Rate: inChartUnits(root.Meter.Rate), Pace: inChartUnits(root.Pace),
		Width: series.Width.Seconds(), Bins: make([][11]any, len(series.Bins)),
	}
	if metered := series.Metered; metered != nil {
		c.Bucket = &chartMeter{Burst: metered.Meter.Burst, InPackets: metered.Meter.Rate.Packets}
		if metered != root {
			c.Bucket.Class = label(metered.Name)
		}
	}
	for _, percent := range percentiles {
		c.Percentiles = append(c.Percentiles, float32(d.Total.Delay.Percentile(percent).Seconds()))
	}
	for i, b := range series.Bins {
		c.Bins[i] = [...]any{
			int64(b.Start / series.Width), b.Offered, b.Shaped, b.Marked, b.Dropped, float32(b.MaxDelay.Seconds()),
			b.MaxBacklog, b.LastBacklog, b.FirstTokens, b.MinTokens, b.LastTokens,
		}
	}
	return c
}
