package units

import (
	"cmp"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"time"

	"sluice/policy/internal/words"
)

// Size is an amount of traffic: Count bytes, or packets.
type Size struct {
	Count   int64
	Packets bool
}

const (
	maxSize   = 1 << 40
	maxVolume = 1e18
	maxDelay  = time.Hour
	maxTime   = 24 * time.Hour
)

func (s Size) String() string {
	unit := "byte"
	if s.Packets {
		unit = "packet"
	}
	if s.Count != 1 {
		unit += "s"
	}
	return fmt.Sprint(s.Count, " ", unit)
}

// As in tc, every prefix of a size is binary and letter case means nothing.
var sizeUnits = map[string]int64{
	"b": 1, "byte": 1, "bytes": 1,
	"k": 1 << 10, "kb": 1 << 10, "kib": 1 << 10, "kbit": 1 << 7,
	"m": 1 << 20, "mb": 1 << 20, "mib": 1 << 20, "mbit": 1 << 17,
	"g": 1 << 30, "gb": 1 << 30, "gib": 1 << 30, "gbit": 1 << 27,
}

var timeUnits = map[string]time.Duration{
	"ns": time.Nanosecond,
	"us": time.Microsecond, "µs": time.Microsecond, "μs": time.Microsecond, "usec": time.Microsecond,
	"ms": time.Millisecond, "msec": time.Millisecond,
	"s": time.Second, "sec": time.Second, "min": time.Minute,
}

// ParseSize reads a size ("3000", "32k", "100 packets"), or a time ("20ms"),
// which stands for what passes at the rate in that time. A bare number counts
// what the rate counts.
func ParseSize(text string, at Rate) (Size, error) {
	number, unit, ok := words.SplitQuantity(text)
	unit = strings.ToLower(unit)
	size := Size{Packets: at.Packets}
	switch {
	case ok && unit == "":
		// "32.768" is likelier to be a thousands separator than a fraction of a byte.
		size.Count, ok = words.Scale(number, 1)
	case unit == "p" || unit == "packet" || unit == "packets":
		size.Count, ok = words.Scale(number, 1)
		size.Packets = true
	case sizeUnits[unit] != 0:
		size.Count, _ = words.Scale(number, sizeUnits[unit])
		size.Packets = false
	case timeUnits[unit] != 0:
		nanoseconds, _ := words.Scale(number, int64(timeUnits[unit]))
		if nanoseconds <= 0 || nanoseconds > int64(maxTime) {
			return Size{}, fmt.Errorf("%q is out of range; use a time above zero and up to a day", text)
		}
		size.Count = max(at.Over(time.Duration(nanoseconds)), 1)
	default:
		ok = false
	}
	if !ok {
		return Size{}, fmt.Errorf("%q is not a size or a time; write it as in 3000, 32k, 1.5MiB or 20ms", text)
	}
	if size.Count < 1 || size.Count > maxSize {
		return Size{}, fmt.Errorf("%q is out of range; use from 1 byte to 1 TiB", text)
	}
	return size, nil
}

// ParseDelay reads a time of up to an hour.
func ParseDelay(text string) (time.Duration, error) {
	number, unit, ok := words.SplitQuantity(text)
	factor := timeUnits[strings.ToLower(unit)]
	if !ok || factor == 0 && (unit != "" || number.Sign() != 0) {
		return 0, fmt.Errorf("%q is not a time; write a number and a unit, as in 40ms, 500us or 1.5s", text)
	}
	nanoseconds, _ := words.Scale(number, int64(factor))
	if nanoseconds < 0 || nanoseconds > int64(maxDelay) {
		return 0, fmt.Errorf("%q is out of range; use from 0 to an hour", text)
	}
	return time.Duration(nanoseconds), nil
}

// ParsePercent refuses a bare number, which is a percentage to netem and a fraction to Mahimahi.
func ParsePercent(text string) (float64, error) {
	number, unit, ok := words.SplitQuantity(text)
	if !ok || unit != "%" && (unit != "" || number.Sign() != 0) {
		return 0, fmt.Errorf("%q is not a percentage; write it as in 1%% or 0.05%%", text)
	}
	share, _ := number.Quo(number, big.NewRat(100, 1)).Float64()
	if share < 0 || share > 1 {
		return 0, fmt.Errorf("%q is out of range; use from 0%% to 100%%", text)
	}
	return share, nil
}

// TimeOf returns the time that a size was written as, or zero if it was written as bytes or packets.
func TimeOf(size string) time.Duration {
	number, unit, ok := words.SplitQuantity(size)
	if !ok {
		return 0
	}
	nanoseconds, _ := words.Scale(number, int64(timeUnits[strings.ToLower(unit)]))
	return time.Duration(nanoseconds)
}

var volumeUnitPattern = regexp.MustCompile(`(?i)^([kmgtp]i?)?(b|bytes?)?$`)

// ParseVolume reads the bytes of a quota. Unlike in a size, k, M and G are powers of 1000.
func ParseVolume(text string) (int64, error) {
	number, unit, ok := words.SplitQuantity(text)
	parts := volumeUnitPattern.FindStringSubmatch(unit)
	if !ok || parts == nil || unit == "" {
		return 0, fmt.Errorf("%q is not a size in bytes; write it as in 500MB, 1.5TB or 2GiB", text)
	}
	prefix := strings.ToLower(parts[1])
	if prefix != parts[1] && parts[2] == "b" {
		return 0, fmt.Errorf("%q could mean bits or bytes; write %s%sB for bytes", text, words.Decimal(number), parts[1])
	}
	volume, _ := words.Scale(number, cmp.Or(ratePrefixes[prefix], map[string]int64{"p": 1e15, "pi": 1 << 50}[prefix]))
	if volume < 1 || volume > maxVolume {
		return 0, fmt.Errorf("%q is out of range; use from 1 byte to 1000 PB", text)
	}
	return volume, nil
}
