package ingest_test

import (
	"bytes"
	"strings"
	"testing"

	"sluice/internal/offline/ingest"
	"sluice/internal/offline/pcap"
	"sluice/internal/offline/replay"
	"sluice/internal/offline/sample"
)

// outer is an Ethernet frame of IPv4, with the given flags and fragment offset.
func outer(proto byte, fragment int, payload string) string {
	return macs + "\x08\x00\x45\x00" + be16(20+len(payload)) + "\x00\x07" + be16(fragment) + "\x40" + string([]byte{proto}) + zeros(2) + "\xcb\x00\x71\x01\xcb\x00\x71\x02" + payload
}

func udp(port int, payload string) string {
	return be16(50000) + be16(port) + be16(8+len(payload)) + zeros(2) + payload
}

func overIP(proto byte, header string, rest func(ipPacket) string) linkHeader {
	return linkHeader{1, func(ip ipPacket) string { return outer(proto, 0, header+rest(ip)) }}
}

func overUDP(port int, header string, rest func(ipPacket) string) linkHeader {
	return linkHeader{1, func(ip ipPacket) string { return outer(17, 0, udp(port, header+rest(ip))) }}
}

const (
	vxlan    = "\x08\x00\x00\x00\x00\x00\x07\x00"
	erspanII = "\x10\x00\x88\xbe\x00\x00\x00\x01\x10\x00\x00\x01\x00\x00\x00\x00"
	erspan3  = "\x10\x00\x22\xeb\x00\x00\x00\x01\x20\x00\x00\x01\x00\x00\x00\x00\x00\x00"
)

var tunnels = map[string]linkHeader{
	"ERSPAN I":              overIP(47, "\x00\x00\x88\xbe", overEthernet),
	"ERSPAN II":             overIP(47, erspanII, overEthernet),
	"ERSPAN III":            overIP(47, erspan3+zeros(2), overEthernet),
	"ERSPAN III, subheader": overIP(47, erspan3+"\x00\x01\x0c"+zeros(7), overEthernet),
	"GRE":                   overIP(47, zeros(2), typed),
	"GRE bridging, key":     overIP(47, "\x20\x00\x65\x58"+zeros(4), overEthernet),
	"PPTP":                  {1, func(ip ipPacket) string { return outer(47, 0, "\x30\x01\x88\x0b"+be16(len(ip)+2)+zeros(6)+ip.ppp()) }},
	"IP in IP":              {1, func(ip ipPacket) string { return outer(ip.either("\x04", "\x29")[0], 0, string(ip)) }},
	"EtherIP":               overIP(97, "\x30\x00", overEthernet),
	"VXLAN":                 overUDP(4789, vxlan, overEthernet),
	"VXLAN-GPE":             overUDP(4790, "\x0c\x00\x00", func(ip ipPacket) string { return ip.either("\x01", "\x02") + zeros(4) + string(ip) }),
	"Geneve":                overUDP(6081, "\x02\x00\x65\x58"+zeros(4)+"\x01\x08\x01\x01"+zeros(4), overEthernet),
	"VXLAN in Geneve":       overUDP(6081, "\x00\x00\x65\x58"+zeros(4), overUDP(4789, vxlan, overEthernet).wrap),
	"GRE in UDP":            overUDP(4754, zeros(2), typed),
	"MPLS in UDP":           overUDP(6635, "\x00\x04\x01\x40", bare),
	"TZSP":                  overUDP(37008, "\x01\x00\x00\x01\x00\x0a\x01\x00\x01", overEthernet),
	"GTP":                   overUDP(2152, "\x34\xff", func(ip ipPacket) string { return be16(8+len(ip)) + zeros(7) + "\x85\x01\x10\x09\x00" + string(ip) }),
	"VXLAN over IPv6": {229, func(ip ipPacket) string {
		datagram := udp(4789, vxlan+ip.ethernet())
		return "\x60" + zeros(3) + be16(len(datagram)) + "\x11\x40" + strings.Repeat("\x20\x01\x0d\xb8"+zeros(12), 2) + datagram
	}},
}

func TestDecapGivesTheInnerPacketsVerdictsAndFrames(t *testing.T) {
	plain := wrapped(linkTypes["Ethernet"])
	want := rowsOf(t, ingest.View{}, plain)
	for name, tunnel := range tunnels {
		if got := rowsOf(t, ingest.View{Decap: 8}, wrapped(tunnel)); got != want {
			t.Errorf("%s: rows\n%s", name, got)
		}
		shaped := shapedOf(t, ingest.View{Decap: 8}, `rate = "1gbit"`, sample.File(pcap.Pcap, wrapped(tunnel)...), pcap.Pcap)
		if keepsLabel := name == "MPLS in UDP"; !keepsLabel && !bytes.Equal(shaped, sample.File(pcap.Pcap, plain...)) {
			t.Errorf("%s: the shaped capture is not the inner frames", name)
		}
	}
	if rowsOf(t, ingest.View{Decap: 1}, wrapped(tunnels["VXLAN in Geneve"])) != rowsOf(t, ingest.View{}, wrapped(tunnels["VXLAN"])) {
		t.Error("stripping one layer does not leave the other")
	}
	if got := warningsOf(t, ingest.View{Decap: 8}, plain...); !strings.Contains(got, "--decap found no tunnel") {
		t.Errorf("warnings: %q", got)
	}
}

func TestTsharkFindsTheSameTotalsInEveryTunnel(t *testing.T) { checkAgainstTshark(t, tunnels) }

func TestAMirroredPacketIsChargedOnceThoughCutShortOrFragmented(t *testing.T) {
	inner := string(sample.UDP("192.0.2.1:1", "192.0.2.2:2").Packet(0, 1500).Data)
	datagram := udp(4789, vxlan+inner)
	var packets []pcap.Packet
	for _, frame := range []string{outer(47, 0, erspanII+inner[:128]), outer(17, 0x2000, datagram[:1480]), outer(17, 1480/8, datagram[1480:])} {
		packets = append(packets, pcap.Packet{Time: sample.Start, Link: 1, Data: []byte(frame)})
	}
	total := run(t, sample.File(pcap.Pcap, packets...), ingest.View{Decap: 8}, `rate = "1gbit"`, replay.Options{}).Total
	if total.Packets.Sent != 2 || total.Packets.Bypassed != 1 || total.Bytes.In != 3000 {
		t.Errorf("packets %+v, bytes %+v", total.Packets, total.Bytes)
	}
}

func TestDecapOpensEachPacketOfAnAggregate(t *testing.T) {
	const ipInIP, wlanLink = 4, 105
	frame := wlan("\x88\x01") + "\x80\x00"
	for _, length := range []int{100, 200, 300} {
		inner := sample.UDP("192.0.2.1:1", "192.0.2.2:4").Packet(0, length).Data[14:]
		body := snap + outer(ipInIP, 0, string(inner))[len(macs):]
		frame += zeros(-(len(frame)-26)&3) + macs + be16(len(body)) + body
	}
	file := sample.File(pcap.Pcap, pcap.Packet{Time: sample.Start, Link: wlanLink, Data: []byte(frame)})
	if total := run(t, file, ingest.View{Decap: 1}, policer, replay.Options{}).Total; total.Packets.In != 3 || total.Bytes.In != 600 {
		t.Errorf("%d packets of %d bytes, not 3 of 600", total.Packets.In, total.Bytes.In)
	}
}
