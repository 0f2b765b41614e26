package pcap_test

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"sluice/internal/offline/pcap"
)

func TestStrangeTimestampsAreReportedAndTamed(t *testing.T) {
	const now, day, year, missing = 1_700_000_000, 86400, 365 * 86400, -1
	for name, c := range map[string]struct {
		stamps, arrivals []int64 // seconds
		warning          string
	}{
		"repeated":      {[]int64{now, now, now + 1}, []int64{0, 0, 1}, ""},
		"step back":     {[]int64{now, now + 10, now + 5, now + 11}, []int64{0, 10, 10, 11}, "steps back by 5s at packet 3"},
		"missing":       {[]int64{missing, now, missing, now + 2}, []int64{0, 0, 0, 2}, "missing at 2 packets, first at packet 1"},
		"stray ahead":   {[]int64{now, now + 46*year, now + 1}, []int64{0, 0, 1}, "straight back by 46.0 years at packet 2"},
		"stray at zero": {[]int64{now, 0, now + 1}, []int64{0, 0, 1}, "straight back by 53.9 years at packet 2"},
		"leap ahead":    {[]int64{now, now + 10*year, now + 10*year + 1}, []int64{0, 10 * year, 10*year + 1}, "leaps ahead by 10.0 years at packet 2"},
		"leap at end":   {[]int64{now, now + 2*day}, []int64{0, 2 * day}, "leaps ahead by 2.0 days at packet 2"},
		"leap back":     {[]int64{now, now + 1, 5, 7}, []int64{0, 1, 1, 3}, "leaps back by 53.9 years at packet 3"},
		"leap too far":  {[]int64{now, 18e12, 18e12 + 1}, []int64{0, day, day + 1}, "leaps ahead by centuries at packet 2"},
	} {
		file := section(little, device(little, 1, 0, 0, 0))
		for i, stamp := range c.stamps {
			if stamp == missing {
				file = append(file, block(little, 3, 4, i)...)
			} else {
				file = append(file, block(little, 6, 0, uint32(stamp>>32), uint32(stamp), 4, 4, i)...)
			}
		}
		r, err := pcap.NewReader(bytes.NewReader(file))
		if err != nil {
			t.Fatal(err)
		}
		timeline := pcap.NewTimeline(r)
		var arrivals []int64
		for i := 0; ; i++ {
			var p pcap.Packet
			arrival, err := timeline.Read(&p)
			if errors.Is(err, io.EOF) {
				break
			}
			if err != nil || !bytes.Equal(p.Data, encode(little, i)) {
				t.Fatalf("%s: packet %d is %v, %v", name, i+1, p.Data, err)
			}
			arrivals = append(arrivals, int64(arrival/time.Second))
		}
		warnings := strings.Join(timeline.Warnings(), "\n")
		if !slices.Equal(arrivals, c.arrivals) || !strings.Contains(warnings, c.warning) || (warnings == "") != (c.warning == "") {
			t.Errorf("%s: arrivals %v, warnings %q; want %v, %q", name, arrivals, warnings, c.arrivals, c.warning)
		}
		if timeline.Origin().Unix() != now {
			t.Errorf("%s: origin %v", name, timeline.Origin())
		}
	}
}
