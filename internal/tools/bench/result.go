//go:build linux

package main

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"sluice/internal/format"
)

const maxDecimals = 4

// A result is every reading of one measure, by contender's name.
type result struct {
	measure
	readings map[string][]reading
}

// A spread sums up the rounds. Its median is not a number if there were none.
type spread struct{ median, least, most float64 }

func (s spread) known() bool { return !math.IsNaN(s.median) }

func (r result) spreadOf(contender string, value func(reading) float64) spread {
	var values []float64
	for _, reading := range r.readings[contender] {
		values = append(values, value(reading))
	}
	return spreadWithout(0, values)
}

// spreadWithout leaves so many values out of each end of the range.
func spreadWithout(outliers int, values []float64) spread {
	n := len(values)
	if n == 0 {
		return spread{median: math.NaN()}
	}
	slices.Sort(values)
	return spread{(values[(n-1)/2] + values[n/2]) / 2, values[outliers], values[n-1-outliers]}
}

// outliersAmong returns how many of n values may be left out at each end, for the rest
// to span the true median with 95% confidence. Under six are never that sure.
func outliersAmong(n int) (outliers int) {
	// Each value is below the median as often as a coin shows heads.
	chance := math.Ldexp(1, -n)
	for atMost := chance; ; outliers++ {
		chance *= float64(n-outliers) / float64(outliers+1)
		if atMost += chance; atMost > 0.025 {
			return outliers
		}
	}
}

// A row is one figure of a result.
type row struct {
	figure
	result result
	index  int
}

func (r result) rows() (rows []row) {
	for i, f := range r.figures {
		rows = append(rows, row{f, r, i})
	}
	return rows
}

func (r row) of(contender string) spread {
	return r.result.spreadOf(contender, func(got reading) float64 { return got.figures[r.index] })
}

// ratio is the median of each round's own, with its confidence interval. So a host whose speed drifts favours neither.
func (r row) ratio(contender, reference string) spread {
	var ratios []float64
	for _, own := range r.result.readings[contender] {
		for _, other := range r.result.readings[reference] {
			if own.round == other.round {
				ratios = append(ratios, own.figures[r.index]/other.figures[r.index])
			}
		}
	}
	return spreadWithout(outliersAmong(len(ratios)), ratios)
}

// verdict says whether a contender meets all of the figure's targets.
func (r row) verdict(contender string) string {
	if len(r.targets) == 0 {
		return ""
	}
	verdict := "yes"
	for _, t := range r.targets {
		value := r.of(contender).median
		if t.ratio {
			value = r.ratio(contender, r.reference).median
		}
		switch {
		case math.IsNaN(value):
			verdict = "not compared"
		case r.better == higher && value < t.bound, r.better != higher && math.Abs(value) > t.bound:
			return "**no**"
		}
	}
	return verdict
}

func (f figure) describeTargets() string {
	var parts []string
	for _, t := range f.targets {
		sign, unit := [...]string{higher: "≥", lower: "≤", nearerZero: "within"}[f.better], f.unit
		if t.ratio {
			unit = "× " + f.reference
		}
		parts = append(parts, fmt.Sprintf("%s %g %s", sign, t.bound, unit))
	}
	return strings.Join(parts, ", ")
}

func (f figure) number(value float64) string {
	if f.better == nearerZero {
		return fmt.Sprintf("%+.2f", value)
	}
	return format.Number(value, maxDecimals)
}

func (f figure) describe(s spread) string {
	switch {
	case !s.known():
		return ""
	case s.least == s.most:
		return f.number(s.median)
	}
	return fmt.Sprintf("%s (%s to %s)", f.number(s.median), f.number(s.least), f.number(s.most))
}
