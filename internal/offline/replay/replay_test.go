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

	"sluice/internal/offline/pcap"
	"sluice/internal/offline/sample"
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

func run(t testing.TB, file []byte, view View, keys string, options Options) *Direction {
	source, err := NewSource(bytes.NewReader(file), view)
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
		total := run(t, file, View{}, roomy, Options{Detail: true, Shaped: &shaped, ShapedFormat: pcap.PcapNG}).Total
		if got, want := fmt.Sprint(total.Packets.In, total.Packets.Bypassed, total.Bytes.In), strings.Join(fields[6:9], " "); got != want {
			t.Errorf("%s: packets, bypassed and bytes are %s, want %s", fields[0], got, want)
		}
		if again := run(t, shaped.Bytes(), View{}, roomy, Options{}).Total; again.Bytes.In != total.Bytes.Sent {
			t.Errorf("%s: the shaped capture has %d bytes, want %d", fields[0], again.Bytes.In, total.Bytes.Sent)
		}
	}
}

func TestACutSuperPacketEqualsItsSegments(t *testing.T) {
	whole, apart := sample.TCP("[2001:db8::1]:1", "[2001:db8::2]:2"), sample.TCP("[2001:db8::1]:1", "[2001:db8::2]:2")
	shape := func(view View, packets ...pcap.Packet) []byte {
		var shaped bytes.Buffer
		run(t, sample.File(pcap.Pcap, packets...), view, `rate = "1mbit", burst = 1500`, Options{Shaped: &shaped})
		return shaped.Bytes()
	}
	if !bytes.Equal(shape(View{MTU: 1500}, whole.Packet(0, 60+2*1440+100)), shape(View{}, apart.Packet(0, 1500), apart.Packet(0, 1500), apart.Packet(0, 160))) {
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
		if d := run(t, file, View{}, keys, Options{}); [2]int64{d.Total.Packets.In, d.Total.Packets.Sent} != want || d.warnings() != nil {
			t.Errorf("%s: %+v, %q; want %v", keys, d.Total.Packets, d.warnings(), want)
		}
	}
}

func TestNoSeparatorMakesANameAFormula(t *testing.T) {
	for name, want := range map[string]string{
		"a-b": "a-b", "=1": "'=1", " +1": "' +1", "a;b": `"a;b"`, "a,=1": `"a,=1"`,
		"a;=3+3": `"a;'=3+3"`, `a; "@b;-c`: `"a;' ""@b;'-c"`, "a\t=1": "\"a\t'=1\"",
	} {
		if got := csvText(name); got != want {
			t.Errorf("%q is written as %s, want %s", name, got, want)
		}
	}
}

func TestRowsComeInInputOrderWhateverTheOrderOfFates(t *testing.T) {
	policies := egress(t, `rate = "1mbit"`)
	rapid.Check(t, func(t *rapid.T) {
		count := rapid.IntRange(1, 300).Draw(t, "count")
		var text bytes.Buffer
		w := newRowWriter(&text, policies, rapid.Int64Range(1, 3).Draw(t, "page"))
		defer w.discard()
		var waiting []int64
		for backlog := rapid.IntRange(0, 300).Draw(t, "backlog"); w.arrived < int64(count) || len(waiting) > 0; {
			var err error
			if w.arrived < int64(count) && len(waiting) <= backlog {
				waiting = append(waiting, w.arrived)
				err = w.arrive(uint64(w.arrived + 1))
			} else {
				i := len(waiting) - 1 - rapid.IntRange(0, len(waiting)-1).Draw(t, "next")
				err = w.settle(policies[0], 0, numbered(waiting[i]))
				waiting = slices.Delete(waiting, i, i+1)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		if err := w.out.Flush(); err != nil {
			t.Fatal(err)
		}
		rows, err := csv.NewReader(&text).ReadAll()
		if err != nil || len(rows) != count+1 || slices.ContainsFunc(rows[1:], func(row []string) bool { return row[0] != row[1] || row[0] != row[9] }) {
			t.Fatal(rows, err)
		}
	})
}

func numbered(index int64) *shaper.Packet {
	return &shaper.Packet{ID: uint64(newPacketID(index, &Arrival{})), Arrival: time.Duration(index + 1)}
}

func TestScratchSpaceFollowsTheBacklogAndNotTheCapture(t *testing.T) {
	const pageRows, backlog = 8, 100 * 8
	policies := egress(t, `rate = "1mbit"`)
	w := newRowWriter(io.Discard, policies, pageRows)
	defer w.discard()
	for i := range int64(20 * backlog) {
		err := w.arrive(uint64(i + 1))
		if i >= backlog && err == nil {
			err = w.settle(policies[0], 0, numbered(i-backlog))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if info, err := w.scratch.Stat(); err != nil || info.Size() > backlog*rowBytes || w.written < 19*backlog-pageRows {
		t.Errorf("%d rows are written; scratch %+v, %v", w.written, info, err)
	}
}

func TestClassNamesStayTextInCSV(t *testing.T) {
	if got, want := csvText(`=SUM(1,"2")`), `"'=SUM(1,""2"")"`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
