package report

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/google/gopacket/layers"

	"sluice/internal/format"
	"sluice/internal/offline/replay"
	"sluice/shaper"
)

// table is text in rows, for the terminal and the page alike.
type table struct {
	Head   []string
	Rows   [][]string
	Labels int    // how many columns, from the left, hold words and not figures
	Note   string // says what was left out
}

// namedLane is a lane with the name that tells it from the others.
type namedLane struct {
	*replay.Lane
	name string
}

func lanesOf(result *replay.Result) (lanes []namedLane) {
	for _, outcome := range result.Outcomes {
		for _, lane := range outcome.Lanes {
			name := lane.Policy.Direction.String()
			switch {
			case len(result.Outcomes) > 1 && len(outcome.Lanes) > 1:
				name = label(outcome.Name) + " " + name
			case len(result.Outcomes) > 1:
				name = label(outcome.Name)
			}
			lanes = append(lanes, namedLane{lane, name})
		}
	}
	return lanes
}

// policyText describes the lane's policy in at most so many lines.
func (l namedLane) policyText(maxLines int) string {
	const longestLine = 200
	lines := strings.Split(strings.TrimRight(l.Policy.String(), "\n"), "\n")
	if len(lines) > maxLines {
		lines = append(lines[:maxLines], fmt.Sprintf("… and %d more lines; see sluice check", len(lines)-maxLines))
	}
	for i, line := range lines {
		if runes := []rune(line); len(runes) > longestLine {
			lines[i] = string(runes[:longestLine]) + "…"
		}
	}
	return strings.Join(lines, "\n")
}

// summaryTable has a column for each lane.
func summaryTable(result *replay.Result, lanes []namedLane) table {
	t := table{Head: []string{""}, Labels: 1}
	for _, l := range lanes {
		t.Head = append(t.Head, l.name)
	}
	add := func(name string, cell func(namedLane) string) {
		row := []string{name}
		for _, l := range lanes {
			row = append(row, cell(l))
		}
		t.Rows = append(t.Rows, row)
	}
	addIfAny := func(name string, count func(namedLane) int64) {
		if slices.ContainsFunc(lanes, func(l namedLane) bool { return count(l) > 0 }) {
			add(name, func(l namedLane) string { return format.Share(count(l), l.Total.Packets.In) })
		}
	}
	left := func(l namedLane) int64 { return l.Total.Bytes.Sent + l.Total.Bytes.Marked }

	add("packets in", func(l namedLane) string { return format.Count(l.Total.Packets.In) })
	add("sent", func(l namedLane) string { return format.Share(l.Total.Packets.Sent, l.Total.Packets.In) })
	add("marked", func(l namedLane) string { return format.Share(l.Total.Packets.Marked, l.Total.Packets.In) })
	add("dropped", func(l namedLane) string { return format.Share(l.Total.Packets.Dropped, l.Total.Packets.In) })
	for reason, name := range []string{shaper.OutOfProfile: "out of profile", shaper.QueueFull: "queue full", shaper.Evicted: "evicted", shaper.AQM: "by CoDel"} {
		addIfAny("  "+name, func(l namedLane) int64 { return l.Total.Drops[reason] })
	}
	addIfAny("bypassed", func(l namedLane) int64 { return l.Total.Packets.Bypassed })
	addIfAny("ECN set", func(l namedLane) int64 { return l.Total.Congested })
	add("bytes in", func(l namedLane) string { return format.Bytes(l.Total.Bytes.In) })
	add("bytes out", func(l namedLane) string { return format.Bytes(left(l)) })
	add("mean rate in", func(l namedLane) string { return meanRate(l.Total.Bytes.In, result.Duration) })
	add("mean rate out", func(l namedLane) string { return meanRate(left(l), max(result.Duration, l.LastDeparture)) })
	add("median delay", func(l namedLane) string { return format.Duration(l.Total.Delay.Percentile(50)) })
	add("99th percentile", func(l namedLane) string { return format.Duration(l.Total.Delay.Percentile(99)) })
	add("longest delay", func(l namedLane) string { return format.Duration(l.Total.Delay.Max()) })
	add("peak backlog", func(l namedLane) string { return format.Bytes(l.PeakBacklog) })
	return t
}

// classTable lists the classes that took packets, the busiest first.
func (l namedLane) classTable(maxRows int) table {
	t := table{Head: []string{"class", "packets", "bytes", "marked", "dropped", "median delay", "99th", "longest"}, Labels: 1}
	var used []int
	for i, tally := range l.Classes {
		if tally != nil {
			used = append(used, i)
		}
	}
	slices.SortStableFunc(used, func(a, b int) int { return cmp.Compare(l.Classes[b].Bytes.In, l.Classes[a].Bytes.In) })
	if len(used) > maxRows {
		used, t.Note = used[:maxRows], fmt.Sprintf("The busiest %d of %d classes.", maxRows, len(used))
	}
	for _, i := range used {
		c := l.Classes[i]
		t.Rows = append(t.Rows, []string{
			label(l.Policy.Classes[i].Name), format.Count(c.Packets.In), format.Bytes(c.Bytes.In),
			format.Share(c.Packets.Marked, c.Packets.In), format.Share(c.Packets.Dropped, c.Packets.In),
			format.Duration(c.Delay.Percentile(50)), format.Duration(c.Delay.Percentile(99)), format.Duration(c.Delay.Max()),
		})
	}
	return t
}

func (l namedLane) flowTable(maxRows int) table {
	t := table{Head: []string{"from", "to", "protocol", "class", "packets", "bytes", "marked", "dropped", "mean delay", "longest"}, Labels: 4}
	flows := l.Flows.Busiest()
	switch {
	case l.Flows.Forgot:
		t.Note = "There were too many flows to count them all. These are the busiest, and their figures may be too low."
	case len(flows) > maxRows:
		t.Note = fmt.Sprintf("The busiest %d of %d flows.", maxRows, len(flows))
	}
	for _, f := range flows[:min(len(flows), maxRows)] {
		t.Rows = append(t.Rows, []string{
			endpoint(f.Src, f.HasPorts), endpoint(f.Dst, f.HasPorts), protocolName(f.Proto), label(l.Policy.Classes[f.Class].Name),
			format.Count(f.Packets.In), format.Bytes(f.Bytes), format.Share(f.Packets.Marked, f.Packets.In), format.Share(f.Packets.Dropped, f.Packets.In),
			format.Duration(f.MeanDelay()), format.Duration(f.MaxDelay),
		})
	}
	return t
}

func endpoint(end netip.AddrPort, hasPort bool) string {
	switch {
	case !end.Addr().IsValid():
		return "not captured"
	case hasPort:
		return end.String()
	}
	return end.Addr().String()
}

func protocolName(proto uint8) string {
	if name := layers.IPProtocol(proto).String(); proto != 0 && !strings.HasPrefix(name, "Unknown") {
		return name
	}
	return fmt.Sprint(proto)
}
