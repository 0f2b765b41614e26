// Package report presents what replay and fit found: as text, as JSON and as a page.
package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
)

// caveat goes with every replay's results.
const caveat = "A replay does not model how TCP would slow down in response."

// threeDigits rounds to three significant digits, or to a whole number if that has more.
func threeDigits(x float64) string {
	switch {
	case x == math.Trunc(x) || x >= 99.95:
		return strconv.FormatFloat(x, 'f', 0, 64)
	case x >= 9.995:
		return strconv.FormatFloat(x, 'f', 1, 64)
	}
	return strconv.FormatFloat(x, 'f', 2, 64)
}

func withPrefix(x float64, unit string) string {
	prefixes := []string{"", "k", "M", "G", "T", "P"}
	for ; x >= 999.5 && len(prefixes) > 1; x /= 1000 {
		prefixes = prefixes[1:]
	}
	return threeDigits(x) + " " + prefixes[0] + unit
}

func volume(bytes int64) string { return withPrefix(float64(bytes), "B") }

func meanRate(bytes int64, d time.Duration) string {
	if d <= 0 {
		return "-"
	}
	return withPrefix(float64(bytes)*8/d.Seconds(), "bit/s")
}

func span(d time.Duration) string {
	const day, year = 24 * time.Hour, 365 * 24 * time.Hour
	for _, unit := range []struct {
		from, length time.Duration
		name         string
	}{
		{2 * year, year, "years"}, {2 * day, day, "days"}, {2 * time.Hour, time.Hour, "h"}, {5 * time.Minute, time.Minute, "min"},
		{time.Second, time.Second, "s"}, {time.Millisecond, time.Millisecond, "ms"}, {time.Microsecond, time.Microsecond, "µs"}, {1, 1, "ns"},
	} {
		if d >= unit.from-unit.from/2000 { // what would round to 1000 ms is 1.00 s
			return threeDigits(float64(d)/float64(unit.length)) + " " + unit.name
		}
	}
	return "0"
}

// share gives a count with its percentage of the whole.
func share(part, whole int64) string {
	percent := 100 * float64(part) / float64(whole)
	switch {
	case part == 0:
		return "0"
	case percent < 0.05:
		return humanize.Comma(part) + " (<0.1%)"
	case percent >= 99.95 && part < whole:
		return humanize.Comma(part) + " (>99.9%)"
	}
	return fmt.Sprintf("%s (%.1f%%)", humanize.Comma(part), percent)
}

func packets(count int64) string {
	if count == 1 {
		return "1 packet"
	}
	return humanize.Comma(count) + " packets"
}

// Printable replaces what a terminal would obey instead of showing.
func Printable(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return unicode.ReplacementChar
	}, name)
}

// label makes a user's name for something printable, and short enough for a table.
func label(name string) string {
	const longest = 60
	runes := []rune(Printable(name))
	if len(runes) > longest {
		return "…" + string(runes[len(runes)-longest:])
	}
	return string(runes)
}
