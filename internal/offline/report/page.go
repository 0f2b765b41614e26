package report

import (
	"embed"
	"html/template"
	"io"
	"regexp"
	"slices"
	"strings"

	"sluice/internal/offline/output"
	"sluice/internal/offline/replay"
)

// The charts are drawn by uPlot 1.6.32, by Leon Sorokin, under the MIT licence in assets/uPlot.LICENSE.
//
//go:embed assets
var assets embed.FS

// scripts are joined into one, in this order.
var scripts = []string{
	"dom.js", "data.js", "format.js", "resample.js", "rate.js", "kinds.js", "plot.js", "gestures.js", "percentiles.js", "charts.js", "tables.js", "main.js",
}

// These are shared among the directions, so that no page reaches 2 MB.
const (
	pageTableRows   = 192
	maxTableRows    = 50
	pagePolicyLines = 160
)

// PageFile is what HTML writes.
var PageFile = output.Kind{Name: "a report written by --html", Begins: regexp.MustCompile(`^<!DOCTYPE html>(?s:.*) · Sluice replay</title>`).Match}

type page struct {
	Name, Extent, Caveat string
	Opening              opening
	Warnings             []string
	Checks               pageTable
	Summaries            []pageTable
	Directions           []pageDirection

	Licence               string
	LibraryStyle, Style   template.CSS
	Library, Data, Script template.JS
}

type pageDirection struct {
	Name, Policy   string
	Classes, Flows pageTable
}

// HTML writes one self-contained page. The replay must have kept its detail.
func HTML(w io.Writer, name string, result *replay.Result) error {
	layout, err := template.ParseFS(assets, "assets/page.html")
	if err != nil {
		return err
	}
	directions := directionsOf(result)
	data, err := chartJSON(directions)
	if err != nil {
		return err
	}
	p := page{
		Name: label(name), Extent: extent(result), Caveat: caveat, Opening: openingOf(result, directions), Warnings: result.Warnings,
		Checks: pageChecks(result), Summaries: pageSummaries(result, directions),
		Licence: asset("uPlot.LICENSE"), LibraryStyle: template.CSS(asset("uPlot.min.css")), Style: template.CSS(asset("page.css")),
		Library: template.JS(asset("uPlot.iife.min.js")), Data: template.JS(data), Script: template.JS(asset(scripts...)),
	}
	rows := min(pageTableRows/len(directions), maxTableRows)
	for _, d := range directions {
		p.Directions = append(p.Directions, pageDirection{d.name, d.policyText(pagePolicyLines / len(directions)), d.pageClasses(rows), d.pageFlows(rows)})
	}
	return layout.Execute(w, p)
}

// HasClasses reports whether a table by class would say more than the summary.
func (p page) HasClasses() bool {
	return slices.ContainsFunc(p.Directions, func(d pageDirection) bool { return len(d.Classes.Rows) > 0 })
}

// asset returns the named files, one after another.
func asset(names ...string) string {
	var joined strings.Builder
	for _, name := range names {
		content, err := assets.ReadFile("assets/" + name)
		if err != nil {
			panic(err) // the names are constants, and the files are in the binary
		}
		joined.Write(content)
	}
	return joined.String()
}
