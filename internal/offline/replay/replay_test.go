package replay

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sluice/internal/offline/ingest"
	"sluice/internal/offline/pcap"
	"sluice/internal/offline/sample"
	"sluice/policy"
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

func run(t testing.TB, file []byte, view ingest.View, keys string, options Options) *Direction {
	source, err := ingest.NewSource(bytes.NewReader(file), view)
	if err != nil {
		t.Fatal(err)
	}
	result, err := New(source, []Scenario{{Policies: egress(t, keys)}}, options).Run()
	if err != nil || source.Damage() != nil {
		t.Fatal(err, source.Damage())
	}
	return result.Outcomes[0].Directions[0]
}

func TestRealCapturesGiveTheirKnownTotals(t *testing.T) {
	folder := os.Getenv("SLUICE_TEST_CAPTURES")
	if folder == "" {
		t.Skip("SLUICE_TEST_CAPTURES names no collection of real captures")
	}
	index, err := os.ReadFile(filepath.Join(folder, "index.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	for _, line := range strings.Split(strings.TrimSpace(string(index)), "\n")[1:] {
		fields := strings.Split(line, "\t")
		file, err := os.ReadFile(filepath.Join(folder, fields[0]))
		if err != nil {
			t.Fatal(err)
		}
		const roomy = `rate = "1mbit", burst = "128k"` // so that no super-packet is cut
		var shaped bytes.Buffer
		total := run(t, file, ingest.View{}, roomy, Options{Detail: true, Shaped: &shaped, ShapedFormat: pcap.PcapNG}).Total
		if got, want := fmt.Sprint(total.Packets.In, total.Packets.Bypassed, total.Bytes.In), strings.Join(fields[6:9], " "); got != want {
			t.Errorf("%s: packets, bypassed and bytes are %s, want %s", fields[0], got, want)
		}
		if again := run(t, shaped.Bytes(), ingest.View{}, roomy, Options{}).Total; again.Bytes.In != total.Bytes.Sent {
			t.Errorf("%s: the shaped capture has %d bytes, want %d", fields[0], again.Bytes.In, total.Bytes.Sent)
		}
	}
}

func TestACutSuperPacketEqualsItsSegments(t *testing.T) {
	whole, apart := sample.TCP("[2001:db8::1]:1", "[2001:db8::2]:2"), sample.TCP("[2001:db8::1]:1", "[2001:db8::2]:2")
	shape := func(view ingest.View, packets ...pcap.Packet) []byte {
		var shaped bytes.Buffer
		run(t, sample.File(pcap.Pcap, packets...), view, `rate = "1mbit", burst = 1500`, Options{Shaped: &shaped})
		return shaped.Bytes()
	}
	if !bytes.Equal(shape(ingest.View{MTU: 1500}, whole.Packet(0, 60+2*1440+100)), shape(ingest.View{}, apart.Packet(0, 1500), apart.Packet(0, 1500), apart.Packet(0, 160))) {
		t.Error("the shaped captures differ")
	}
}

func TestOnlyASuperPacketThatNoBurstHoldsIsCut(t *testing.T) {
	flow := sample.TCP("192.0.2.1:1", "192.0.2.2:2")
	file := sample.File(pcap.Pcap, flow.Packet(0, 40+4*1460), flow.Packet(time.Minute, 40+4*1460))
	const class = `rate = "1mbit", burst = "64k", class = [{name = "small", rate = "500kbit", burst = 3000, match = [{dport = %d}]}]`
	for keys, want := range map[string][2]int64{ // packets in, and sent
		`rate = "1mbit", exceed = "drop", burst = 5880`:              {2, 2},
		`rate = "1mbit", exceed = "drop", burst = 5879`:              {8, 6},
		`rate = "1mbit", burst = 3000`:                               {8, 8},
		fmt.Sprintf(class, 2):                                        {8, 8},
		fmt.Sprintf(class, 3):                                        {2, 2},
		`rate = "100mbit", quota = "5kB/day", over_quota = "80kbit"`: {5, 5},
	} {
		if d := run(t, file, ingest.View{}, keys, Options{}); [2]int64{d.Total.Packets.In, d.Total.Packets.Sent} != want || d.warnings() != nil {
			t.Errorf("%s: %+v, %q; want %v", keys, d.Total.Packets, d.warnings(), want)
		}
	}
}
