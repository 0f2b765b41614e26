package ingest_test

import (
	"strings"
	"testing"

	"sluice/internal/offline/ingest"
	"sluice/internal/offline/pcap"
	"sluice/internal/offline/replay"
	"sluice/internal/offline/sample"
)

func TestOneInterfaceIsPickedFromARoutersCapture(t *testing.T) {
	on := func(index byte) []pcap.Packet {
		return wrapped(linkHeader{pcap.LinkCooked2, func(ip ipPacket) string {
			return ip.typed()[:2] + zeros(5) + string([]byte{index}) + zeros(12) + string(ip)
		}})
	}
	var thrice []pcap.Packet
	for i := range wrappedCount {
		thrice = append(thrice, on(2)[i], on(5)[i], on(3)[i])
	}
	if got := warningsOf(t, ingest.View{}, thrice...); !strings.HasSuffix(got, "--interface: 2 (20 packets), 3 (20 packets), 5 (20 packets)") {
		t.Errorf("warnings: %q", got)
	}
	picked := ingest.View{Interfaces: []string{"5"}}
	if total := run(t, sample.File(pcap.Pcap, thrice...), picked, policer, replay.Options{}).Total; total.Bytes.In != wrappedBytes || warningsOf(t, picked, thrice...) != "" {
		t.Errorf("%+v", total.Bytes)
	}
	if rows := rowsOf(t, picked, thrice); !strings.HasSuffix(rows, ",egress,59\n") {
		t.Errorf("the rows do not give the capture's frame numbers:\n%s", rows)
	}
	if got := warningsOf(t, ingest.View{Interfaces: []string{"eth0"}}, thrice...); !strings.Contains(got, `no packet is on interface "eth0"; the capture has 2 (20`) {
		t.Errorf("got %q", got)
	}
}

func TestInterfacesOfAPcapngDrawAWarningOnlyIfPacketsRepeat(t *testing.T) {
	wired, radio := wrapped(linkTypes["Ethernet"]), wrapped(linkTypes["radiotap"])
	if got := warningsOf(t, ingest.View{}, wired[0], radio[1], wired[2], radio[3]); got != "" {
		t.Errorf("warnings: %q", got)
	}
	if got := warningsOf(t, ingest.View{}, wired[0], radio[0], wired[1], radio[1]); !strings.HasSuffix(got, "0 (2 packets), 1 (2 packets)") {
		t.Errorf("warnings: %q", got)
	}
}

func TestAnInterfaceIsPickedByTheNameInItsFrames(t *testing.T) {
	for link, name := range map[string]string{"PKTAP": "en0", "pflog": "em0"} {
		file := sample.File(pcap.PcapNG, append(wrapped(linkTypes["Ethernet"]), wrapped(linkTypes[link])...)...)
		if total := run(t, file, ingest.View{Interfaces: []string{name}}, policer, replay.Options{}).Total; total.Bytes.In != wrappedBytes {
			t.Errorf("%s: %+v", link, total.Bytes)
		}
	}
}
