package top

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"sluice/internal/daemon/control"
	"sluice/internal/format"
	"sluice/internal/ui/statusview"
)

const (
	sideBySideFrom = 120 // columns of the terminal
	longestBar     = 40
)

var protocolNames = map[uint8]string{1: "icmp", 6: "tcp", 17: "udp", 47: "gre", 50: "esp", 58: "icmp6", 132: "sctp"}

// talker is a host or a flow.
type talker struct {
	direction, name, class string
	bitsPerSecond          float64
}

// busiestPanels lists so many hosts and so many flows, of all directions together.
func busiestPanels(directions []statusview.Direction, width, most int) []string {
	if most == 0 {
		return nil
	}
	var hosts, flows []talker
	for _, d := range directions {
		for _, host := range d.Hosts {
			role := "to"
			if host.Sender {
				role = "from"
			}
			hosts = append(hosts, talker{d.Name, fmt.Sprintf("%-4s %s", role, host.Address), "", host.BitsPerSecond})
		}
		for _, flow := range d.Flows {
			protocol := cmp.Or(protocolNames[flow.Proto], strconv.Itoa(int(flow.Proto)))
			flows = append(flows, talker{d.Name, fmt.Sprintf("%-4s %s%s → %s", protocol, ownerOf(flow), flow.Src, flow.Dst), flow.Class, flow.BitsPerSecond})
		}
	}
	if width < sideBySideFrom {
		return append(panel("busiest hosts", hosts, width, most), panel("busiest flows", flows, width, most)...)
	}
	split := width / 3
	lines := panel("busiest hosts", hosts, split-2, most)
	for i, line := range panel("busiest flows", flows, width-split, most) {
		lines[i] = format.Pad(lines[i], split) + line
	}
	return lines
}

// ownerOf names the service behind a local flow, or else its user, and adds a space.
func ownerOf(flow control.Flow) string {
	const longest = 24
	name := flow.User
	for part := range strings.SplitSeq(flow.Cgroup, "/") {
		// All that a user runs at a desktop lies below user@UID.service.
		if strings.HasSuffix(part, ".service") && !strings.HasPrefix(part, "user@") {
			name = part
		}
	}
	if name == "" {
		return ""
	}
	return format.Shorten(statusview.Plain(name), longest) + " "
}

// panel returns a rule and exactly so many lines.
func panel(title string, talkers []talker, width, most int) []string {
	lines := make([]string, 1+most)
	lines[0] = rule(bold(title), "", width)
	if len(talkers) == 0 {
		lines[1] = faint("none in the last second")
		return lines
	}
	slices.SortStableFunc(talkers, func(a, b talker) int { return cmp.Compare(b.bitsPerSecond, a.bitsPerSecond) })
	talkers = talkers[:min(most, len(talkers))]
	var cells [][]string
	for _, t := range talkers {
		row := []string{t.name, fmt.Sprintf("%8s", format.ShortBitRate(t.bitsPerSecond))}
		if t.class != "" && width >= twoChartsFrom {
			row = slices.Insert(row, 1, faint(format.Shorten(statusview.Plain(t.class), width/6)))
		}
		cells = append(cells, row)
	}
	table := format.Table{Rows: cells, Labels: 1, MaxWidth: max(width-2, 1)}
	for i, line := range table.Lines() {
		t, colour := talkers[i], directionColours[talkers[i].direction]
		line = colour(directionArrows[t.direction]) + " " + line
		if room := min(width-ansi.StringWidth(line)-1, longestBar); room > 0 && t.bitsPerSecond > 0 {
			line += " " + colour(strings.Repeat("━", int(math.Ceil(t.bitsPerSecond/talkers[0].bitsPerSecond*float64(room)))))
		}
		lines[1+i] = line
	}
	return lines
}
