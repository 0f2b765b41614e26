package replay

import (
	"fmt"
	"io"
	"testing"
	"time"

	"sluice/internal/offline/ingest"
	"sluice/internal/offline/pcap"
	"sluice/internal/offline/sample"
)

// steady is 1,000 flows of 1,000-byte packets at 8 Gbit/s.
func steady(count int) []byte {
	packets := make([]pcap.Packet, count)
	for i := range packets {
		if i < 1000 {
			packets[i] = sample.UDP(fmt.Sprintf("192.0.2.%d:%d", 1+i%250, 10000+i), "198.51.100.7:9000").Packet(0, 1000)
			packets[i].Data = packets[i].Data[:84]
		}
		packets[i] = packets[i%1000]
		packets[i].Time = sample.Start.Add(time.Duration(i) * time.Microsecond)
	}
	return sample.File(pcap.Pcap, packets...)
}

func TestAllocationsDoNotGrowWithTheCapture(t *testing.T) {
	allocations := func(count int) float64 {
		file := steady(count)
		return testing.AllocsPerRun(1, func() {
			run(t, file, ingest.View{}, `rate = "6gbit", burst = 3000, limit = "100k", queue = "fifo"`, Options{Detail: true, Rows: io.Discard, Shaped: io.Discard, ShapedFormat: pcap.PcapNG})
		})
	}
	if few, many := allocations(10_000), allocations(100_000); many > few+100 {
		t.Errorf("%v allocations for 10,000 packets, %v for 100,000", few, many)
	}
}

// BenchmarkReplay reads from memory. At 6 Gbit/s a quarter of the traffic is dropped, and 75,000 packets wait in a queue.
func BenchmarkReplay(b *testing.B) {
	const count = 2_000_000
	file := steady(count)
	for _, c := range []struct{ name, keys string }{
		{"within the rate", `rate = "10gbit"`},
		{"drop", `rate = "6gbit", exceed = "drop"`},
		{"mark", `rate = "6gbit", exceed = "mark"`},
		{"fifo", `rate = "6gbit", queue = "fifo"`},
		{"fair", `rate = "6gbit"`},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				run(b, file, ingest.View{}, c.keys, Options{})
			}
			b.ReportMetric(count*float64(b.N)/b.Elapsed().Seconds()/1e6, "Mpps")
		})
	}
}
