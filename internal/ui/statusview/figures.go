package statusview

import (
	"fmt"
	"time"

	"sluice/internal/daemon/api"
	"sluice/internal/format"
)

const absent = "-"

// rateLike writes a rate in bits, or in packets if that is what the model counts.
func rateLike(model *api.Rate, r api.Rate) string {
	if model != nil && model.PacketsPerSecond > 0 {
		return format.ShortPacketRate(r.PacketsPerSecond)
	}
	return format.ShortBitRate(r.BitsPerSecond)
}

// Ceiling returns the lower of a class's rate and pace, or nil if it has neither.
func Ceiling(c *api.Class) *api.Rate {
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
func Plain(text string) string { return format.Plain(text) }
