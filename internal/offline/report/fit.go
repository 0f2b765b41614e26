package report

import (
	"fmt"
	"strings"
	"time"

	"sluice/internal/format"
	"sluice/internal/offline/fit"
)

// Traffic describes the rates of a trace from the named capture, and its rate-burst curve.
func Traffic(name string, trace *fit.Trace, curve []fit.Point) string {
	rates := table{Head: []string{"mean rate", meanRate(trace.Bytes, trace.Duration)}, Labels: 1}
	for _, window := range []time.Duration{time.Second, 100 * time.Millisecond, 10 * time.Millisecond, time.Millisecond} {
		if window <= max(trace.Duration, time.Millisecond) {
			rates.Rows = append(rates.Rows, []string{"peak over " + format.Duration(window), meanRate(trace.Peak(window), window)})
		}
	}
	const barWidth = 30
	bursts := table{Head: []string{"rate", "least burst (bytes)", ""}}
	for _, point := range curve {
		bar := strings.Repeat("█", int(max(1, barWidth*point.Burst.Count/curve[0].Burst.Count)))
		bursts.Rows = append(bursts.Rows, []string{point.Rate.String(), format.Count(point.Burst.Count), format.Pad(bar, barWidth)})
	}
	return fmt.Sprintf("%s: %s, %s%s; the largest is %d bytes\n\n%v\n%v",
		label(name), packets(trace.Packets), format.Bytes(trace.Bytes), over(trace.Duration), trace.Largest, rates, bursts)
}
