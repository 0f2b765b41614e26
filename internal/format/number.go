// Package format writes numbers and tables for people.
//
// A quantity has three significant digits. Its plain form suits a sentence or
// a report ("1.50 Mbit/s"); its short form suits a narrow column ("1.50Mbit").
package format

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
)

// Number writes three significant digits, but the whole of the integer part, and no more than so many decimals.
func Number(x float64, maxDecimals int) string {
	decimals := 0
	for x != 0 && decimals < maxDecimals && math.Abs(x) < 99.95/math.Pow10(decimals) {
		decimals++
	}
	return strconv.FormatFloat(x, 'f', decimals, 64)
}

// scale converts x to the first unit in which it rounds to under 1000. Each unit is step times the one before.
func scale(x, step float64, units ...string) (float64, string) {
	for len(units) > 1 && math.Abs(x) >= 999.5 {
		x, units = x/step, units[1:]
	}
	return x, units[0]
}

// plain gives an exact whole number no decimals.
func plain(x float64, unit string) string {
	if x == math.Trunc(x) {
		return Number(x, 0) + " " + unit
	}
	return Number(x, 2) + " " + unit
}

// short gives the smallest unit no decimals.
func short(x, step float64, units ...string) string {
	x, unit := scale(x, step, units...)
	if unit == units[0] {
		return Number(x, 0) + unit
	}
	return Number(x, 2) + unit
}

// Count writes every digit, in groups of three.
func Count(n int64) string { return humanize.Comma(n) }

// Share writes a count with its percentage of the total.
func Share(part, total int64) string {
	percent := 100 * float64(part) / float64(total)
	switch {
	case part == 0:
		return "0"
	case percent < 0.05:
		return Count(part) + " (<0.1%)"
	case percent >= 99.95 && part < total:
		return Count(part) + " (>99.9%)"
	}
	return fmt.Sprintf("%s (%.1f%%)", Count(part), percent)
}

// Bytes writes an amount of traffic, in powers of 1000 as rates are.
func Bytes(n int64) string { return plain(scale(float64(n), 1000, "B", "kB", "MB", "GB", "TB", "PB")) }

// BitRate writes a rate.
func BitRate(perSecond float64) string {
	return plain(scale(perSecond, 1000, "bit/s", "kbit/s", "Mbit/s", "Gbit/s", "Tbit/s", "Pbit/s"))
}

// Duration writes a time from nanoseconds to years.
func Duration(d time.Duration) string {
	const day, year = 24 * time.Hour, 365 * 24 * time.Hour
	for _, unit := range []struct {
		from, length time.Duration
		name         string
	}{
		{2 * year, year, "years"}, {2 * day, day, "days"}, {2 * time.Hour, time.Hour, "h"}, {5 * time.Minute, time.Minute, "min"},
		{time.Second, time.Second, "s"}, {time.Millisecond, time.Millisecond, "ms"}, {time.Microsecond, time.Microsecond, "µs"}, {1, 1, "ns"},
	} {
		if d >= unit.from-unit.from/2000 { // what would round to 1000 ms is 1.00 s
			return plain(float64(d)/float64(unit.length), unit.name)
		}
	}
	return "0"
}

// ShortCount is exact for as long as that fits a column.
func ShortCount(n int64) string {
	if n < 1_000_000 {
		return strconv.FormatInt(n, 10)
	}
	return short(float64(n), 1000, "", "k", "M", "G", "T", "P")
}

// ShortBytes writes a size, in powers of 1024 as bursts and limits are.
func ShortBytes(n int64) string { return short(float64(n), 1024, "B", "KiB", "MiB", "GiB", "TiB") }

// ShortBitRate writes a rate as it would be typed.
func ShortBitRate(perSecond float64) string {
	return short(perSecond, 1000, "bit", "kbit", "Mbit", "Gbit", "Tbit")
}

// ShortPacketRate writes a rate in packets as it would be typed.
func ShortPacketRate(perSecond float64) string {
	return short(perSecond, 1000, "pps", "kpps", "Mpps", "Gpps")
}

// ShortDuration writes a delay.
func ShortDuration(d time.Duration) string { return short(d.Seconds()*1e6, 1000, "µs", "ms", "s") }
