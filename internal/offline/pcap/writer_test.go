package pcap_test

import (
	"bytes"
	"io"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/gopacket/pcapgo"
	"pgregory.net/rapid"

	"sluice/internal/offline/pcap"
	"sluice/internal/offline/sample"
)

func TestWhatIsWrittenIsReadBack(t *testing.T) {
	links := rapid.SampledFrom([]pcap.LinkType{pcap.LinkEthernet, pcap.LinkCooked2, pcap.LinkNull, pcap.LinkIPv6})
	rapid.Check(t, func(t *rapid.T) {
		format := rapid.SampledFrom([]pcap.Format{pcap.Pcap, pcap.PcapNG}).Draw(t, "format")
		link := links.Draw(t, "link")
		want := make([]pcap.Packet, rapid.IntRange(1, 10).Draw(t, "count"))
		for i := range want {
			if format == pcap.PcapNG {
				link = links.Draw(t, "link")
			}
			want[i] = pcap.Packet{
				Time: time.Unix(0, rapid.Int64Range(0, 4e18).Draw(t, "time")).UTC(), Link: link, Comment: []byte(rapid.String().Draw(t, "comment")),
				Data: rapid.SliceOfN(rapid.Byte(), 1, 40).Draw(t, "data"), WireLength: rapid.IntRange(40, 100_000).Draw(t, "length"),
			}
		}
		file := sample.File(format, want...)
		for i := range want {
			want[i].Comment = nil
		}
		if got, err := readAll(bytes.NewReader(file)); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %v, %v; want %v", got, err, want)
		}
	})
}

func TestGopacketReadsOurPcapng(t *testing.T) {
	want := at(7, 5, pcap.LinkEthernet)
	want.Comment = []byte("sent")
	r, err := pcapgo.NewNgReader(bytes.NewReader(sample.File(pcap.PcapNG, want)), pcapgo.DefaultNgReaderOptions)
	if err != nil {
		t.Fatal(err)
	}
	data, info, err := r.ReadPacketData()
	if err != nil || !bytes.Equal(data, want.Data) || !info.Timestamp.Equal(want.Time) || info.Length != want.WireLength {
		t.Errorf("got %q, %+v, %v", data, info, err)
	}
}

func TestPcapRefusesWhatItCannotHold(t *testing.T) {
	w, err := pcap.NewWriter(io.Discard, pcap.Pcap, pcap.LinkEthernet)
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range []pcap.Packet{at(7, 0, pcap.LinkRaw), at(1<<32, 0, pcap.LinkEthernet)} {
		if err := w.Write(&p); err == nil || !strings.Contains(err.Error(), "write a .pcapng file") {
			t.Errorf("%v: got %v", p, err)
		}
	}
}

func TestStreamingAllocatesNothing(t *testing.T) {
	for _, format := range []pcap.Format{pcap.Pcap, pcap.PcapNG} {
		var pipe bytes.Buffer
		p := at(7, 5, pcap.LinkEthernet)
		w, err := pcap.NewWriter(&pipe, format, p.Link)
		if err != nil {
			t.Fatal(err)
		}
		writing := testing.AllocsPerRun(100, func() { err = w.Write(&p) })
		if err != nil || w.Flush() != nil {
			t.Fatal(err)
		}
		r, err := pcap.NewReader(&pipe)
		if err != nil {
			t.Fatal(err)
		}
		if reading := testing.AllocsPerRun(100, func() { err = r.Read(&p) }); reading != 0 || writing != 0 || err != nil {
			t.Errorf("format %d: %v allocations to write, %v to read, %v", format, writing, reading, err)
		}
	}
}
