package replay

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"sluice/internal/capture"
	"sluice/internal/sample"
	"sluice/policy"
	"sluice/shaper"
)

func egress(t testing.TB, keys string) []*policy.Policy {
	config, err := policy.Parse("test", []byte("egress = {"+keys+"}"))
	if err != nil {
		t.Fatal(err)
	}
	p, err := config.Resolve(policy.Egress, 1500)
	if err != nil {
		t.Fatal(err)
	}
	return []*policy.Policy{p}
}

func run(t testing.TB, file []byte, view View, keys string, options Options) *Lane {
	source, err := NewSource(bytes.NewReader(file), view)
	if err != nil {
		t.Fatal(err)
	}
	result, err := New(source, []Scenario{{Policies: egress(t, keys)}}, options).Run()
	if err != nil || source.Damage() != nil {
		t.Fatal(err, source.Damage())
	}
	return result.Outcomes[0].Lanes[0]
}

func TestRealCapturesGiveTheirKnownTotals(t *testing.T) {
	const folder = "../../../shared/captures"
	index, err := os.ReadFile(filepath.Join(folder, "index.tsv"))
	if err != nil {
		t.Skip("no collection of real captures:", err)
	}
	for _, line := range strings.Split(strings.TrimSpace(string(index)), "\n")[1:] {
		fields := strings.Split(line, "\t")
		file, err := os.ReadFile(filepath.Join(folder, fields[0]))
		if err != nil {
			t.Fatal(err)
		}
		var shaped bytes.Buffer
		total := run(t, file, View{}, `rate = "1mbit"`, Options{Detail: true, Shaped: &shaped, ShapedFormat: capture.PcapNG}).Total
		if got, want := fmt.Sprint(total.Packets.In, total.Packets.Bypassed, total.Bytes.In), strings.Join(fields[6:9], " "); got != want {
			t.Errorf("%s: packets, bypassed and bytes are %s, want %s", fields[0], got, want)
		}
		if again := run(t, shaped.Bytes(), View{}, `rate = "1mbit"`, Options{}).Total; again.Bytes.In != total.Bytes.Sent {
			t.Errorf("%s: the shaped capture has %d bytes, want %d", fields[0], again.Bytes.In, total.Bytes.Sent)
		}
	}
}

func TestLinkTypeAndSnapLengthChangeNoVerdict(t *testing.T) {
	const ipv4 = "\x08\x00"
	zeros := func(n int) string { return strings.Repeat("\x00", n) }
	var want string
	for _, link := range []struct {
		kind   capture.LinkType
		header string
		kept   int
	}{
		{capture.LinkEthernet, zeros(12) + ipv4, 1000},
		{capture.LinkEthernet, zeros(12) + ipv4, 82},
		{capture.LinkEthernet, zeros(12) + "\x81\x00\x00\x07" + ipv4, 1000},
		{capture.LinkRaw, "", 1000},
		{capture.LinkNull, "\x02\x00\x00\x00", 1000},
		{capture.LinkCooked, zeros(14) + ipv4, 1000},
		{capture.LinkCooked2, ipv4 + zeros(18), 1000},
	} {
		var packets []capture.Packet
		for i := range 100 {
			p := sample.UDP("192.0.2.1:1", "192.0.2.2:2").Packet(time.Duration(i)*time.Millisecond, 1000)
			p.Link, p.Data, p.WireLength = link.kind, append([]byte(link.header), p.Data[14:][:link.kept]...), len(link.header)+1000
			packets = append(packets, p)
		}
		var rows strings.Builder
		lane := run(t, sample.File(capture.Pcap, packets...), View{}, `rate = "1mbit", burst = 3000, exceed = "drop"`, Options{Rows: &rows})
		if want == "" {
			want = rows.String()
		}
		// 3,000 bytes and 99 ms at 125,000 a second.
		if lane.Total.Packets.Sent != 15 || rows.String() != want {
			t.Errorf("link %v: %d sent, rows\n%s", link.kind, lane.Total.Packets.Sent, &rows)
		}
	}
}

func TestACutSuperPacketEqualsItsSegments(t *testing.T) {
	whole, apart := sample.TCP("[2001:db8::1]:1", "[2001:db8::2]:2"), sample.TCP("[2001:db8::1]:1", "[2001:db8::2]:2")
	shape := func(view View, packets ...capture.Packet) []byte {
		var shaped bytes.Buffer
		run(t, sample.File(capture.Pcap, packets...), view, `rate = "1mbit", burst = 1500`, Options{Shaped: &shaped})
		return shaped.Bytes()
	}
	if !bytes.Equal(shape(View{MTU: 1500}, whole.Packet(0, 60+2*1440+100)), shape(View{}, apart.Packet(0, 1500), apart.Packet(0, 1500), apart.Packet(0, 160))) {
		t.Error("the shaped captures differ")
	}
}

func TestRowsComeInInputOrderWhateverTheOrderOfFates(t *testing.T) {
	policies := egress(t, `rate = "1mbit"`)
	rapid.Check(t, func(t *rapid.T) {
		indexes := make([]int64, rapid.IntRange(1, 60).Draw(t, "count"))
		for i := range indexes {
			indexes[i] = int64(i)
		}
		var text bytes.Buffer
		l := newLedger(&text, policies, 4)
		defer l.discard()
		for batch := range slices.Chunk(indexes, rapid.IntRange(1, 60).Draw(t, "batch")) {
			for _, i := range rapid.Permutation(batch).Draw(t, "order") {
				if err := l.record(policies[0], &shaper.Packet{ID: uint64(newTicket(i, &Arrival{})), Arrival: time.Duration(i + 1)}); err != nil {
					t.Fatal(err)
				}
			}
		}
		if err := l.out.Flush(); err != nil {
			t.Fatal(err)
		}
		rows, err := csv.NewReader(&text).ReadAll()
		if err != nil || len(rows) != len(indexes)+1 || slices.ContainsFunc(rows[1:], func(row []string) bool { return row[0] != row[1] }) {
			t.Fatal(rows, err)
		}
	})
}

func TestClassNamesStayTextInCSV(t *testing.T) {
	if got, want := csvText(`=SUM(1,"2")`), `"'=SUM(1,""2"")"`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// steady is 1,000 flows of 1,000-byte packets at 8 Gbit/s.
func steady(count int) []byte {
	packets := make([]capture.Packet, count)
	for i := range packets {
		if i < 1000 {
			packets[i] = sample.UDP(fmt.Sprintf("192.0.2.%d:%d", 1+i%250, 10000+i), "198.51.100.7:9000").Packet(0, 1000)
			packets[i].Data = packets[i].Data[:84]
		}
		packets[i] = packets[i%1000]
		packets[i].Time = sample.Start.Add(time.Duration(i) * time.Microsecond)
	}
	return sample.File(capture.Pcap, packets...)
}

func TestAllocationsDoNotGrowWithTheCapture(t *testing.T) {
	allocations := func(count int) float64 {
		file := steady(count)
		return testing.AllocsPerRun(1, func() {
			run(t, file, View{}, `rate = "6gbit", burst = 3000, limit = "100k", queue = "fifo"`, Options{Detail: true, Rows: io.Discard, Shaped: io.Discard})
		})
	}
	if few, many := allocations(10_000), allocations(100_000); many > few+100 {
		t.Errorf("%v allocations for 10,000 packets, %v for 100,000", few, many)
	}
}

func BenchmarkReplay(b *testing.B) {
	const count = 1_000_000
	file := steady(count)
	for _, keys := range []string{`exceed="drop"`, `queue="fifo"`, `queue="fair"`} {
		b.Run(keys, func(b *testing.B) {
			for b.Loop() {
				run(b, file, View{}, `rate = "6gbit", `+keys, Options{})
			}
			b.ReportMetric(count*float64(b.N)/b.Elapsed().Seconds()/1e6, "Mpps")
		})
	}
}
