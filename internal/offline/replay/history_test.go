package replay

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"sluice/internal/offline/history"
	"sluice/internal/offline/ingest"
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
		d := run(t, file, ingest.View{}, keys, Options{Detail: true})
		if !reflect.DeepEqual(d.Total, run(t, file, ingest.View{}, keys, Options{}).Total) {
			r.Fatal("keeping a history changed the results")
		}
		for class, counters := range slices.Concat([]*stats.Counters{&d.Total}, d.Classes[1:]) {
			if counters == nil {
				continue
			}
			var sum history.Bin
			for _, bin := range d.History.Series[class].Coarsened(rapid.IntRange(2, 200).Draw(r, "bins")).Bins {
				sum.Offered, sum.Shaped, sum.Marked = sum.Offered+bin.Offered, sum.Shaped+bin.Shaped, sum.Marked+bin.Marked
				sum.Dropped, sum.Lost = sum.Dropped+bin.Dropped, sum.Lost+bin.Lost
				sum.MaxDelay, sum.LastBacklog = max(sum.MaxDelay, bin.MaxDelay), bin.LastBacklog
				if bin.MinTokens > bin.LastTokens || bin.Start < sum.Start {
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
	d := run(t, file, ingest.View{}, `rate = "800kbit", quota = "2kB/day", over_quota = "80kbit", class = [{name = "half", match = {dport = 2}, rate = "50%"}]`, Options{Detail: true})
	var rates []float32
	for _, bin := range d.History.Series[1].Bins {
		rates = append(rates, bin.LastLimits.Rate*8)
	}
	if want := []float32{400e3, 40e3, 400e3, 400e3}; !slices.Equal(rates, want) {
		t.Errorf("got %v, want %v", rates, want)
	}
}

func TestABlockedClassLosesEverythingUnderALimitOfZero(t *testing.T) {
	file := sample.File(pcap.Pcap, packetTo(2, 0, 1000), packetTo(3, time.Second, 1000))
	d := run(t, file, ingest.View{}, `rate = "1mbit", class = [{name = "off", match = {dport = 2}, rate = "drop"}]`, Options{Detail: true})
	if limit := d.History.Series[1].Bins[0].LastLimits.Rate; d.Total.Drops[shaper.Blocked] != 1 || d.Total.Packets.Sent != 1 || limit != 0 {
		t.Errorf("the drops are %v, the packets %+v and the limit %v", d.Total.Drops, d.Total.Packets, limit)
	}
}
