package ingest_test

import (
	"bytes"
	"io"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"sluice/internal/offline/ingest"
	"sluice/internal/offline/pcap"
	"sluice/internal/offline/replay"
	"sluice/internal/offline/sample"
	"sluice/policy"
)

func TestEveryRecordIsChargedItsOriginalLengthWhateverTheSnapLength(t *testing.T) {
	const snapLengthAt = 16
	for _, c := range []struct{ snapLength, kept int }{{0, 1514}, {1500, 1514}, {96, 96}} {
		p := sample.UDP("192.0.2.1:1", "192.0.2.2:2").Packet(0, 1500)
		p.Data = p.Data[:c.kept]
		file := sample.File(pcap.Pcap, p, p, p)
		le.PutUint32(file[snapLengthAt:], uint32(c.snapLength))
		if total := run(t, file, ingest.View{}, `rate = "1mbit"`, replay.Options{}).Total; total.Packets.In != 3 || total.Bytes.In != 4500 {
			t.Errorf("%+v: %d packets, %d bytes", c, total.Packets.In, total.Bytes.In)
		}
	}
}

func TestLinkTypeAndSnapLengthChangeNoVerdict(t *testing.T) {
	const ipv4 = "\x08\x00"
	zeros := func(n int) string { return strings.Repeat("\x00", n) }
	var want string
	for _, link := range []struct {
		kind   pcap.LinkType
		header string
		kept   int
	}{
		{pcap.LinkEthernet, zeros(12) + ipv4, 1000},
		{pcap.LinkEthernet, zeros(12) + ipv4, 82},
		{pcap.LinkEthernet, zeros(12) + "\x81\x00\x00\x07" + ipv4, 1000},
		{pcap.LinkRaw, "", 1000},
		{pcap.LinkNull, "\x02\x00\x00\x00", 1000},
		{pcap.LinkCooked, zeros(14) + ipv4, 1000},
		{pcap.LinkCooked2, ipv4 + zeros(18), 1000},
	} {
		var packets []pcap.Packet
		for i := range 100 {
			p := sample.UDP("192.0.2.1:1", "192.0.2.2:2").Packet(time.Duration(i)*time.Millisecond, 1000)
			p.Link, p.Data, p.WireLength = link.kind, append([]byte(link.header), p.Data[14:][:link.kept]...), len(link.header)+1000
			packets = append(packets, p)
		}
		var rows strings.Builder
		direction := run(t, sample.File(pcap.Pcap, packets...), ingest.View{}, `rate = "1mbit", burst = 3000, exceed = "drop"`, replay.Options{Rows: &rows})
		if want == "" {
			want = rows.String()
		}
		// 3,000 bytes and 99 ms at 125,000 a second.
		if direction.Total.Packets.Sent != 15 || rows.String() != want {
			t.Errorf("link %v: %d sent, rows\n%s", link.kind, direction.Total.Packets.Sent, &rows)
		}
	}
}

func TestWildTimestampsAndACutAreEachReportedAndCostNoSteps(t *testing.T) {
	const year = 365 * 24 * time.Hour
	var packets []pcap.Packet
	for _, at := range []time.Duration{0, 40 * year, time.Second, time.Second, time.Millisecond, 10 * year, 10 * year, -year, -year, -year} {
		packets = append(packets, sample.UDP("192.0.2.1:1", "192.0.2.2:2").Packet(at, 1000))
	}
	file := sample.File(pcap.Pcap, packets...)
	source, err := ingest.NewSource(bytes.NewReader(file[:len(file)-1]), ingest.View{})
	if err != nil {
		t.Fatal(err)
	}
	result, err := replay.New(source, []replay.Scenario{{Policies: egress(t, `rate = "1mbit"`)}}, replay.Options{Detail: true}).Run()
	if err != nil {
		t.Fatal(err)
	}
	direction := result.Outcomes[0].Directions[0]
	if direction.Total.Packets.Sent != 9 || result.Duration != 10*year || len(direction.History.Series[0].Bins) > 200 || source.Damage() == nil {
		t.Errorf("%d sent over %v in %d bins; damage %v", direction.Total.Packets.Sent, result.Duration, len(direction.History.Series[0].Bins), source.Damage())
	}
	want := []string{
		"steps back by 999ms at packet 5", "straight back by 40.0 years at packet 2", "leaps back by 11.0 years at packet 8",
		"leaps ahead by 10.0 years at packet 6", "cut off in the record at byte offset 9294",
	}
	if !slices.EqualFunc(result.Warnings, want, strings.Contains) {
		t.Errorf("warnings %q, want %q", result.Warnings, want)
	}
}

// FuzzReplay follows any file through splitting, cutting, shaping and every output.
func FuzzReplay(f *testing.F) {
	mixed, err := os.ReadFile("../../../testdata/mixed.pcapng")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(mixed[:1000])
	f.Add(sample.File(pcap.Pcap, sample.TCP("192.0.2.1:1", "198.51.100.2:2").Packet(0, 300), sample.TCP("[2001:db8::1]:1", "[2001:db8::2]:2").Packet(1, 300)))
	view := ingest.View{MTU: 100, Local: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}}
	policies := slices.Concat(egress(f, `rate = "1mbit", exceed = "mark", pace = "2mbit"`), egress(f, `rate = "1mbit"`))
	policies[policy.Ingress].Direction = policy.Ingress

	f.Fuzz(func(t *testing.T, file []byte) {
		source, err := ingest.NewSource(bytes.NewReader(file), view)
		if err != nil {
			return
		}
		var shaped bytes.Buffer
		result, err := replay.New(source, []replay.Scenario{{Policies: policies}}, replay.Options{Detail: true, Rows: io.Discard, Shaped: &shaped, ShapedFormat: pcap.PcapNG}).Run()
		if err != nil {
			t.Fatal(err)
		}
		directions := result.Outcomes[0].Directions
		counts := directions[0].Total.Packets.Plus(directions[1].Total.Packets)
		written := run(t, shaped.Bytes(), ingest.View{}, `rate = "1gbit", exceed = "drop"`, replay.Options{}).Total.Packets.In
		if counts.In != result.Packets || written != counts.In-counts.Dropped {
			t.Fatalf("%d packets read, %d written; counted %+v", result.Packets, written, counts)
		}
	})
}
