//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"sluice/internal/format"
)

type report struct {
	contenders []contender
	window     time.Duration
	results    []result
}

func (r report) rows() (rows []row) {
	for _, result := range r.results {
		rows = append(rows, result.rows()...)
	}
	return rows
}

func (r report) markdown(out io.Writer) {
	fmt.Fprintf(out, "%s. Each figure is the median of its rounds, of about %v each.\n"+
		"A ratio is the median of the rounds' own, with its 95%% interval, or under six rounds their range.\n", machine(), r.window)
	for _, c := range r.contenders {
		if table := r.targets(c.name); (c.kind == sluice || c.kind == slow) && len(table) > 1 {
			writeTable(out, "Targets: "+c.name, table)
		}
	}
	writeTable(out, "Every contender: median (least to most)", r.figures())
	writeTable(out, "Cost: whole machine's CPU in per cent of a core (daemon's CPU, its peak memory)", r.costs())
}

func machine() string {
	var system unix.Utsname
	_ = unix.Uname(&system) // It fails only on a bad pointer.
	model := runtime.GOARCH
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if cpus, err := proc.CPUInfo(); err == nil && len(cpus) > 0 {
			model = cpus[0].ModelName
		}
	}
	return fmt.Sprintf("%d cores (%s), Linux %s, %s", runtime.NumCPU(), model, unix.ByteSliceToString(system.Release[:]), runtime.Version())
}

func (r report) targets(name string) [][]string {
	table := [][]string{{"Measure", "Sluice", "Reference", "Ratio", "Target", "Holds"}}
	for _, row := range r.rows() {
		if !row.of(name).known() {
			continue
		}
		var reference, ratio string
		if value := row.ratio(name, row.reference); value.known() {
			reference, ratio = row.reference+": "+row.number(row.of(row.reference).median), row.describe(value)
		}
		table = append(table, []string{row.title, row.number(row.of(name).median) + " " + row.unit, reference, ratio, row.describeTargets(), row.verdict(name)})
	}
	return table
}

// missedTargets names each target that a build of Sluice was not shown to meet.
func (r report) missedTargets() (missed error) {
	for _, row := range r.rows() {
		for _, c := range r.contenders {
			if c.kind == sluice && len(row.targets) > 0 && row.verdict(c.name) != "yes" {
				missed = errors.Join(missed, fmt.Errorf("%s: %s did not meet %s", row.title, c.name, row.describeTargets()))
			}
		}
	}
	return missed
}

// across makes a line of a table that has a column for each contender.
func (r report) across(first string, cell func(contender) string) []string {
	line := []string{first}
	for _, c := range r.contenders {
		line = append(line, cell(c))
	}
	return line
}

func (r report) header() [][]string {
	return [][]string{r.across("Measure", func(c contender) string { return c.name })}
}

func (r report) figures() [][]string {
	table := r.header()
	for _, row := range r.rows() {
		table = append(table, r.across(row.title+" ("+row.unit+")", func(c contender) string { return row.describe(row.of(c.name)) }))
	}
	return table
}

func (r report) costs() [][]string {
	table := r.header()
	for _, result := range r.results {
		table = append(table, r.across(result.name, func(c contender) string {
			machine := result.spreadOf(c.name, func(got reading) float64 { return got.machineCPU })
			switch {
			case !machine.known():
				return ""
			case c.binary == "":
				return fmt.Sprintf("%.0f", machine.median)
			}
			return fmt.Sprintf("%.0f (%.1f, %.0f MB)", machine.median,
				result.spreadOf(c.name, func(got reading) float64 { return got.daemonCPU }).median,
				result.spreadOf(c.name, func(got reading) float64 { return got.daemonResidentMegabyte }).median)
		}))
	}
	return table
}

func writeTable(out io.Writer, title string, rows [][]string) {
	fmt.Fprintf(out, "\n### %s\n\n%s", title, format.Table{Rows: rows, Labels: len(rows[0])}.Markdown())
}
