package policy

import (
	"fmt"
	"strings"
	"time"
)

// Size is an amount of traffic: Count bytes, or packets.
type Size struct {
	Count   int64
	Packets bool
}

const (
	maxSize = 1 << 40
	maxTime = 24 * time.Hour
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
	number, unit, ok := splitQuantity(text)
	unit = strings.ToLower(unit)
	size := Size{Packets: at.Packets}
	switch {
	case ok && unit == "":
		// "32.768" is likelier to be a thousands separator than a fraction of a byte.
		size.Count, ok = scale(number, 1)
	case unit == "p" || unit == "packet" || unit == "packets":
		size.Count, ok = scale(number, 1)
		size.Packets = true
	case sizeUnits[unit] != 0:
		size.Count, _ = scale(number, sizeUnits[unit])
		size.Packets = false
	case timeUnits[unit] != 0:
		nanoseconds, _ := scale(number, int64(timeUnits[unit]))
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
