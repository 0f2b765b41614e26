package statusview

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"sluice/internal/daemon/control"
)

const absent = "-"

// scaled writes a value to three figures in the largest unit that suits it. Each unit is step times the last.
func scaled(value, step float64, units ...string) string {
	first := true
	for ; len(units) > 1 && math.Abs(value) >= 999.5; first = false {
		value, units = value/step, units[1:]
	}
	decimals := 0
	switch size := math.Abs(value); {
	case first:
	case size < 9.995:
		decimals = 2
	case size < 99.95:
		decimals = 1
	}
	return strconv.FormatFloat(value, 'f', decimals, 64) + units[0]
}

// Bits writes a rate in bit/s as it would be typed.
func Bits(perSecond float64) string {
	return scaled(perSecond, 1000, "bit", "kbit", "Mbit", "Gbit", "Tbit")
}

// Time writes a delay.
func Time(d time.Duration) string { return scaled(d.Seconds()*1e6, 1000, "µs", "ms", "s") }

func size(bytes int64) string { return scaled(float64(bytes), 1024, "B", "KiB", "MiB", "GiB", "TiB") }

// count is exact for as long as that fits a column.
func count(n int64) string {
	if n < 1_000_000 {
		return strconv.FormatInt(n, 10)
	}
	return scaled(float64(n), 1000, "", "k", "M", "G", "T", "P")
}

// rateLike writes a rate in bits, or in packets if that is what the model counts.
func rateLike(model *control.Rate, r control.Rate) string {
	if model != nil && model.PacketsPerSecond > 0 {
		return scaled(r.PacketsPerSecond, 1000, "pps", "kpps", "Mpps", "Gpps")
	}
	return Bits(r.BitsPerSecond)
}

// Ceiling returns the lower of a class's rate and pace, or nil if it has neither.
func Ceiling(c *control.Class) *control.Rate {
	if c.Rate == nil || c.Pace != nil && (c.Addresses != nil ||
		c.Pace.BitsPerSecond <= c.Rate.BitsPerSecond && c.Pace.PacketsPerSecond <= c.Rate.PacketsPerSecond) {
		return c.Pace
	}
	return c.Rate
}

func uptime(seconds float64) string {
	const day = 24 * time.Hour
	d := time.Duration(seconds) * time.Second
	if d < day {
		return d.String()
	}
	return fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour)
}

// Plain escapes whatever a terminal would obey rather than show.
func Plain(text string) string {
	quoted := strconv.Quote(text)
	return strings.NewReplacer(`\"`, `"`, `\\`, `\`).Replace(quoted[1 : len(quoted)-1])
}
