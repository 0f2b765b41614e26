package statusview

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"

	"sluice/internal/daemon/api"
)

func TestUptimeTurnsToDays(t *testing.T) {
	for want, got := range map[string]string{"1h1m1s": uptime(3661.5), "40d3h": uptime(963 * 3600)} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestThePageShowsATree(t *testing.T) {
	megabits := func(n float64) *api.Rate { return &api.Rate{BitsPerSecond: n * 1e6} }
	got := Page([]api.Status{{Dev: "eth0", PID: 7, Netns: 9, Shaping: true, MTU: 1500, UptimeSeconds: 65, Changes: 2, Ingress: &api.Direction{
		Class: api.Class{
			Rate: megabits(20), Pace: megabits(10), Tokens: new(int64(2048)), Offered: *megabits(12), Achieved: *megabits(9.5),
			Packets: api.Counts{Sent: 90, Marked: 5, Dropped: 10, Bypassed: 6}, Bytes: api.Counts{Queued: 900},
			Drops: api.Drops{Profile: 1, Full: 2, Evicted: 3, AQM: 4}, ECNMarked: 7, Delay: &api.Delay{Median: 4e5, P99: 12e6},
		},
		KernelDrops: 11, WriteErrors: 12,
		Classes: []api.Class{
			{Name: "lan", Depth: 1, Guarantee: megabits(1)},
			{Name: "dns", Depth: 2, Rate: &api.Rate{PacketsPerSecond: 50}, Addresses: new(3)},
			{Name: "lan", Depth: 2},
			{Name: "ssh", Depth: 1, Exempt: true},
		},
	}}})
	const want = `eth0: shaping
  up 1m5s, pid 7, MTU 1500, offloads off, netns 9
  policy from flags; changes: 2 made, 0 refused

NOW            SET   OFFERED  ACHIEVED   TOKENS  BACKLOG  MEDIAN     P99
ingress   10.0Mbit  12.0Mbit  9.50Mbit  2.00KiB     900B   400µs  12.0ms
├ lan    ≥1.00Mbit      0bit      0bit        -       0B       -       -
│ ├ dns      50pps      0pps      0pps   3 addr       0B       -       -
│ └ lan          -      0bit      0bit        -       0B       -       -
└ ssh       exempt      0bit      0bit        -       0B       -       -

PACKETS  SENT  MARKED  ECN  DROPPED  profile  full  evicted  aqm
ingress    90       5    7       10        1     2        3    4
├ lan       0       0    0        0        0     0        0    0
│ ├ dns     0       0    0        0        0     0        0    0
│ └ lan     0       0    0        0        0     0        0    0
└ ssh       0       0    0        0        0     0        0    0
bypassed: 6; dropped by the kernel: 11 unread, 12 on their way back
`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestTenThousandClassesShowTheBusiestUnderTheirParents(t *testing.T) {
	d := new(api.Direction)
	for i := range 10_000 {
		d.Classes = append(d.Classes, api.Class{Name: fmt.Sprint("c", i), Depth: 1 + min(i%100, 1)})
	}
	d.Classes[9950].Offered.BitsPerSecond = 1
	d.Classes[9950].Packets.In = 1
	page := Page([]api.Status{{Egress: d}})
	for _, want := range []string{"\n└ c9900 ", "\n  └ c9950 ", "9980 quieter classes"} {
		if !strings.Contains(page, want) {
			t.Errorf("no %q in\n%s", want, page)
		}
	}
}

func TestAnyTextAndAnyFigureStayWithinThePage(t *testing.T) {
	const escape, most = "\x1b[2J\u009b\n\xff\u202e", math.MaxInt64 / 100
	rate := api.Rate{BitsPerSecond: 999e9}
	class := api.Class{
		Name: strings.Repeat("名", 40) + "-17", Depth: 1, Rate: &rate, Offered: rate, Achieved: rate, Tokens: new(int64(-60_000)),
		Packets: api.Counts{Sent: most, Marked: 999_999, Dropped: most, Bypassed: 999_999}, Bytes: api.Counts{Queued: 1 << 34},
		Drops: api.Drops{Profile: 999_999, Full: 999_999, Evicted: 999_999, AQM: 999_999}, ECNMarked: 999_999, Delay: &api.Delay{Median: 12e6, P99: 12e6},
	}
	d := &api.Direction{Class: class, KernelDrops: 999_999, WriteErrors: 999_999, Classes: []api.Class{class, {Name: escape, Depth: 1}}}
	page := Page([]api.Status{{Dev: escape, PID: 1, Reason: strings.Repeat(escape, 9), Config: strings.Repeat("/long", 40) + escape, Egress: d}})
	for line := range strings.SplitSeq(page, "\n") {
		if ansi.StringWidth(line) > pageWidth || Plain(line) != line {
			t.Errorf("too wide, or not plain: %q", line)
		}
	}
	if strings.Count(page, "-17 ") != 2 {
		t.Errorf("the long name lost its end:\n%s", page)
	}
}

func TestManyInterfacesGetALineEach(t *testing.T) {
	var statuses []api.Status
	for i := range 5 {
		d := &api.Direction{Class: api.Class{Rate: &api.Rate{BitsPerSecond: 1e6}, Packets: api.Counts{Dropped: int64(i)}}}
		statuses = append(statuses, api.Status{Dev: fmt.Sprint("veth", i), Daemon: "pods", PID: 7, Netns: 9, Shaping: true, Egress: d})
	}
	statuses[4].Shaping, statuses[4].Reason, statuses[4].Egress = false, "it is down", nil
	const want = `pods: shaping 4 of 5 interfaces
  pid 7, netns 9

INTERFACE        ↑SET  ↑ACHIEVED  ↑DROPPED  ↓SET  ↓ACHIEVED  ↓DROPPED
veth0        1.00Mbit       0bit         0     -          -         -
veth1        1.00Mbit       0bit         1     -          -         -
veth2        1.00Mbit       0bit         2     -          -         -
veth3        1.00Mbit       0bit         3     -          -         -
veth4 (off)         -          -         -     -          -         -
veth4: shaping is off: it is down
↑ is egress and ↓ ingress; --dev NAME describes one interface, and --all each
`
	if got := Page(statuses); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	if got := strings.Count(FullPage(statuses), "NOW "); got != 4 {
		t.Errorf("%d are described in full", got)
	}
}

func TestAMissingInterfaceHasNoMTU(t *testing.T) {
	if got := Process(&api.Status{PID: 7, UptimeSeconds: 5}); got != "up 5s, pid 7" {
		t.Errorf("got %q", got)
	}
}
