package replay

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"sluice/internal/offline/pcap"
	"sluice/internal/offline/sample"
	"sluice/internal/stats"
	"sluice/shaper"
)

func packetTo(port int, at time.Duration, size int) pcap.Packet {
	return sample.UDP("192.0.2.1:1", fmt.Sprint("192.0.2.2:", port)).Packet(at, size)
}

func TestEverySeriesAddsUpToItsCountersAndChangesNoFate(t *testing.T) {
	const keys = `rate = "400kbit", loss = "5%", delay = "3ms", schedule = [{when = "Thu", rate = "200kbit"}], class = [
		{name = "window", match = {dport = 2}, rate = "80kbit", meter = "sliding-window"},
		{name = "quota", match = {dport = 3}, rate = "50%", exceed = "mark", quota = "5kB/day", over_quota = "8kbit"}]`
	rapid.Check(t, func(r *rapid.T) {
		var packets []pcap.Packet
		var at time.Duration
		for range rapid.IntRange(1, 80).Draw(r, "count") {
			at += rapid.SampledFrom([]time.Duration{0, time.Millisecond, 70 * time.Millisecond, 5 * time.Hour}).Draw(r, "gap")
			packets = append(packets, packetTo(rapid.IntRange(2, 4).Draw(r, "port"), at, rapid.IntRange(60, 1500).Draw(r, "size")))
		}
		file := sample.File(pcap.Pcap, packets...)
		d := run(t, file, View{}, keys, Options{Detail: true})
		if !reflect.DeepEqual(d.Total, run(t, file, View{}, keys, Options{}).Total) {
			r.Fatal("keeping a history changed the results")
		}
		for class, counters := range slices.Concat([]*stats.Counters{&d.Total}, d.Classes[1:]) {
			if counters == nil {
				continue
			}
			var sum Bin
			for _, bin := range d.History.Series[class].Coarsened(rapid.IntRange(2, 200).Draw(r, "bins")).Bins {
				if sum.absorb(&bin); bin.MinTokens > bin.LastTokens || bin.Start < sum.Start {
					r.Fatalf("class %d has the bin %+v", class, bin)
				}
			}
			got := [...]int64{sum.Offered, sum.Shaped, sum.Marked, sum.Dropped + sum.Lost, sum.Lost, int64(sum.MaxDelay), sum.LastBacklog}
			want := [...]int64{counters.Bytes.In, counters.Bytes.Sent + counters.Bytes.Marked, counters.Packets.Marked, counters.Packets.Dropped, counters.Drops[shaper.Loss], int64(counters.Delay.Max()), 0}
			if got != want {
				r.Fatalf("class %d: got %v, want %v", class, got, want)
			}
		}
	})
}

func TestLimitsFollowAQuotaAboveTheClass(t *testing.T) {
	file := sample.File(pcap.Pcap, packetTo(2, 0, 1000), packetTo(2, time.Second, 1000), packetTo(2, 36*time.Hour, 100))
	d := run(t, file, View{}, `rate = "800kbit", quota = "2kB/day", over_quota = "80kbit", class = [{name = "half", match = {dport = 2}, rate = "50%"}]`, Options{Detail: true})
	var rates []float32
	for _, bin := range d.History.Series[1].Bins {
		rates = append(rates, bin.LastLimits.Rate*8)
	}
	if want := []float32{400e3, 40e3, 400e3, 400e3}; !slices.Equal(rates, want) {
		t.Errorf("got %v, want %v", rates, want)
	}
}

func TestAPeakIsTheMostInAWindowOfSeveralPackets(t *testing.T) {
	const window, slot = 10 * time.Millisecond, time.Millisecond
	rapid.Check(t, func(t *rapid.T) {
		var meter peakMeter
		times := []time.Duration{}
		var now time.Duration
		for _, gap := range rapid.SliceOf(rapid.Int64Range(0, int64(12*slot))).Draw(t, "gaps") {
			now += time.Duration(gap)
			times = slices.DeleteFunc(append(times, now), func(at time.Duration) bool { return at < now.Truncate(slot)+slot-window })
			want := int64(100 * len(times))
			if len(times) < SeveralPackets {
				want = 0
			}
			if got := meter.add(now, window, 100); got != want {
				t.Fatalf("at %v: got %d, want %d", now, got, want)
			}
		}
	})
}

func TestManyClassesShareTheirBins(t *testing.T) {
	const classes = 300
	var keys strings.Builder
	for i := range classes {
		fmt.Fprintf(&keys, `{name = "c%d", match = {dport = %d}},`, i, i+1)
	}
	d := newDirection(egress(t, `rate = "1gbit", class = [`+keys.String()+"]")[0])
	h := newHistory(d, 512)
	for i := range 1000 * classes {
		h.arrive(time.Duration(i)*time.Millisecond, 1+i/1000, 100)
	}
	bins := 0
	for _, s := range h.Series[1 : classes+1] {
		bins += len(s.Bins)
	}
	if bins > classBinsFactor*512 || bins < classes*leastClassBins/2 {
		t.Errorf("the classes have %d bins", bins)
	}
}
