package ingest_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"sluice/internal/offline/ingest"
	"sluice/internal/offline/pcap"
	"sluice/internal/offline/replay"
	"sluice/internal/offline/sample"
)

const (
	policer = `rate = "1mbit", burst = 3000, exceed = "drop", class = [{ name = "v6", match = { dport = 6 } }]`
	marker  = `rate = "1mbit", burst = 3000, exceed = "mark"`
	macs    = "\x02\x00\x00\x00\x00\x02\x02\x00\x00\x00\x00\x01"
	snap    = "\xaa\xaa\x03\x00\x00\x00"
)

func zeros(n int) string { return strings.Repeat("\x00", n) }
func be16(n int) string  { return string(binary.BigEndian.AppendUint16(nil, uint16(n))) }
func le16(n int) string  { return string(le.AppendUint16(nil, uint16(n))) }

// ipPacket is the bytes of one, from its IP header on.
type ipPacket string

func (ip ipPacket) either(v4, v6 string) string {
	if ip[0]>>4 == 4 {
		return v4
	}
	return v6
}

func (ip ipPacket) typed() string    { return ip.either("\x08\x00", "\x86\xdd") + string(ip) }
func (ip ipPacket) ethernet() string { return macs + ip.typed() }
func (ip ipPacket) ppp() string      { return ip.either("\x00\x21", "\x00\x57") + string(ip) }

func wlan(control string) string { return control + zeros(2) + macs + macs[:6] + zeros(2) }

func withCRC(frame string) string {
	return frame + string(le.AppendUint32(nil, crc32.ChecksumIEEE([]byte(frame))))
}

const radiotapWithFCS = "\x00\x00\x09\x00\x02\x00\x00\x00\x10"

type linkHeader struct {
	link pcap.LinkType
	wrap func(ipPacket) string
}

func before(link pcap.LinkType, header string, rest func(ipPacket) string) linkHeader {
	return linkHeader{link, func(ip ipPacket) string { return header + rest(ip) }}
}

func bare(ip ipPacket) string { return string(ip) }

var (
	typed, overEthernet, overPPP = ipPacket.typed, ipPacket.ethernet, ipPacket.ppp

	wlanData = wlan("\x08\x01") + snap
	label    = macs + "\x88\x47\x00\x01\x00\x40"
)

var linkTypes = map[string]linkHeader{
	"Ethernet":                 before(1, "", overEthernet),
	"pseudowire":               before(1, label+"\x00\x02\x01\x40", overEthernet),
	"pseudowire, control word": before(1, label+"\x00\x03\x01\x40"+zeros(4), overEthernet),
	"802.11":                   before(105, wlanData, typed),
	"802.11 WDS, QoS and HT":   before(105, wlan("\x88\x83")+macs[:6]+zeros(2+4)+snap, typed),
	"802.11 mesh":              before(105, wlan("\x88\x03")+macs[:6]+"\x00\x01"+"\x00\x1f"+zeros(4)+snap, typed),
	"radiotap":                 before(127, "\x00\x00\x08\x00"+zeros(4)+wlanData, typed),
	"radiotap, padded":         before(127, "\x00\x00\x19\x00\x03\x00\x00\x80"+zeros(4+4+8)+"\x20"+wlan("\x88\x01")+zeros(2+2)+snap, typed),
	"radiotap, FCS":            {127, func(ip ipPacket) string { return radiotapWithFCS + withCRC(wlanData+ip.typed()) }},
	"Prism":                    before(119, "\x44\x00\x00\x00\x90"+zeros(139)+wlanData, typed),
	"AVS":                      before(163, "\x80\x21\x10\x01\x00\x00\x00\x40"+zeros(56)+wlanData, typed),
	"PPI":                      before(192, "\x00\x00\x20\x00\x69\x00\x00\x00\x02\x00\x14\x00"+zeros(20)+wlanData, typed),
	"PPP":                      before(9, "", overPPP),
	"PPP, short protocol":      {9, func(ip ipPacket) string { return ip.ppp()[1:] }},
	"PPP in HDLC":              before(50, "\xff\x03", overPPP),
	"PPP with direction":       before(204, "\x01\xff\x03", overPPP),
	"PPPoE":                    {51, func(ip ipPacket) string { return "\x11\x00\x00\x01" + be16(len(ip)+2) + ip.ppp() }},
	"Cisco HDLC":               before(104, "\x0f\x00", typed),
	"Cisco HDLC as PPP":        before(50, "\x0f\x00", typed),
	"Frame Relay":              {107, func(ip ipPacket) string { return "\x18\x41\x03" + ip.either("\xcc", "\x8e") + string(ip) }},
	"Frame Relay, Cisco's":     before(107, "\x18\x41", typed),
	"ATM":                      before(100, snap, typed),
	"FDDI":                     before(10, "\x50"+macs+snap, typed),
	"Token Ring":               before(6, "\x10\x40"+macs+snap, typed),
	"InfiniBand":               {242, func(ip ipPacket) string { return "\x60" + zeros(39) + ip.typed()[:2] + zeros(2) + string(ip) }},
	"Juniper":                  before(178, "MGC\x80\x00\x03\x03\x01\x01", overEthernet),
	"enc":                      {109, func(ip ipPacket) string { return ip.either("\x02", "\x18") + zeros(11) + string(ip) }},
	"IPNET": {226, func(ip ipPacket) string {
		return "\x01" + ip.either("\x02", "\x1a") + zeros(4) + be16(len(ip)) + zeros(16) + string(ip)
	}},
	"PKTAP": before(258, "\x6c\x00\x00\x00\x01\x00\x00\x00\x01\x00\x00\x00en0"+zeros(93), overEthernet),
	"pflog": {117, func(ip ipPacket) string {
		return "\x3d" + ip.either("\x02", "\x18") + "\x00\x00em0" + zeros(57) + string(ip)
	}},
	"NFLOG": {239, func(ip ipPacket) string {
		return ip.either("\x02", "\x0a") + zeros(3) + "\x05\x00\x0a\x00" + zeros(4) + le16(4+len(ip)) + le16(9) + string(ip)
	}},
}

// tshark 4.0 does not read these.
var otherLinkTypes = map[string]linkHeader{
	"SLIP":         before(8, zeros(16), bare),
	"macOS PKTAP":  {149, linkTypes["PKTAP"].wrap},
	"Broadcom tag": before(281, macs+zeros(4), typed),
	"Marvell EDSA": before(285, macs+"\xda\xda"+zeros(6), typed),
	"big-endian NFLOG": {239, func(ip ipPacket) string {
		return ip.either("\x02", "\x0a") + zeros(3) + "\x00\x05\x00\x0a" + zeros(4) + be16(4+len(ip)) + be16(9) + string(ip)
	}},
}

const wrappedCount, wrappedBytes = 20, 20*1000 + 4*19*20/2

// wrapped is UDP over IPv4 and IPv6 by turns, at 8 Mbit/s.
func wrapped(w linkHeader) (packets []pcap.Packet) {
	flows := []*sample.Flow{sample.UDP("192.0.2.1:1", "192.0.2.2:4"), sample.UDP("[2001:db8::1]:1", "[2001:db8::2]:6")}
	for i := range wrappedCount {
		p := flows[i%2].Packet(time.Duration(i)*time.Millisecond, 1000+4*i)
		packets = append(packets, pcap.Packet{Time: p.Time, Link: w.link, Data: []byte(w.wrap(ipPacket(p.Data[14:])))})
	}
	return packets
}

func rowsOf(t *testing.T, view ingest.View, packets []pcap.Packet) string {
	var rows strings.Builder
	run(t, sample.File(pcap.Pcap, packets...), view, policer, replay.Options{Rows: &rows})
	return rows.String()
}

func shapedOf(t *testing.T, view ingest.View, keys string, file []byte, format pcap.Format) []byte {
	var shaped bytes.Buffer
	run(t, file, view, keys, replay.Options{Shaped: &shaped, ShapedFormat: format})
	return shaped.Bytes()
}

func warningsOf(t *testing.T, view ingest.View, packets ...pcap.Packet) string {
	source, err := ingest.NewSource(bytes.NewReader(sample.File(pcap.PcapNG, packets...)), view)
	if err != nil {
		t.Fatal(err)
	}
	result, err := replay.New(source, []replay.Scenario{{Policies: egress(t, `rate = "1gbit"`)}}, replay.Options{}).Run()
	if err != nil {
		return err.Error()
	}
	return strings.Join(result.Warnings, "\n")
}

// tshark returns a line for each frame.
func tshark(t *testing.T, file []byte, args ...string) []string {
	if _, err := exec.LookPath("tshark"); err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	command := exec.CommandContext(t.Context(), "tshark", append([]string{"-n", "-r", "-", "-T", "fields"}, args...)...)
	command.Stdin = bytes.NewReader(file)
	printed, err := command.Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSuffix(string(printed), "\n"), "\n")
}

// checkAgainstTshark has it add up the innermost IP packets of each wrapping.
func checkAgainstTshark(t *testing.T, wrappings map[string]linkHeader) {
	names := slices.Sorted(maps.Keys(wrappings))
	var all []pcap.Packet
	for _, name := range names {
		all = append(all, wrapped(wrappings[name])...)
	}
	lines := tshark(t, sample.File(pcap.PcapNG, all...), "-d", "mpls.label==32,pwethnocw", "-d", "mpls.label==48,pwethcw",
		"-E", "occurrence=l", "-e", "udp.dstport", "-e", "udp.length", "-e", "frame.protocols")
	for i, name := range names {
		total := 0
		for _, line := range lines[i*wrappedCount:][:wrappedCount] {
			var port, length int
			_, _ = fmt.Sscan(line, &port, &length) // the total will show a failure
			total += length + map[int]int{4: 20, 6: 40}[port]
		}
		if total != wrappedBytes {
			t.Errorf("%s: tshark finds %d bytes, want %d; first %q", name, total, wrappedBytes, lines[i*wrappedCount])
		}
	}
}

func TestEveryLinkTypeGivesEthernetsVerdictsAndIsWrittenBack(t *testing.T) {
	want := rowsOf(t, ingest.View{}, wrapped(linkTypes["Ethernet"]))
	all := maps.Clone(linkTypes)
	maps.Copy(all, otherLinkTypes)
	for name, w := range all {
		if got := rowsOf(t, ingest.View{}, wrapped(w)); got != want {
			t.Errorf("%s: rows\n%s", name, got)
		}
		file := sample.File(pcap.Pcap, wrapped(w)...)
		if total := run(t, file, ingest.View{}, policer, replay.Options{}).Total.Bytes.In; total != wrappedBytes {
			t.Errorf("%s: %d bytes", name, total)
		}
		written := file
		if name == "big-endian NFLOG" { // its attributes must be in the order of the file that we write
			written = sample.File(pcap.Pcap, wrapped(linkTypes["NFLOG"])...)
		}
		if !bytes.Equal(shapedOf(t, ingest.View{}, `rate = "1gbit"`, file, pcap.Pcap), written) {
			t.Errorf("%s: the shaped capture differs", name)
		}
	}
}

func TestTsharkFindsTheSameTotalsInEveryLinkType(t *testing.T) { checkAgainstTshark(t, linkTypes) }

func TestEachPacketOfAnAggregateIsCharged(t *testing.T) {
	frame := wlan("\x88\x01") + "\x80\x00"
	for _, length := range []int{101, 202, 303} {
		body := snap + ipPacket(sample.UDP("192.0.2.1:1", "192.0.2.2:4").Packet(0, length).Data[14:]).typed()
		frame += zeros(-(len(frame)-26)&3) + macs + be16(len(body)) + body
	}
	file := sample.File(pcap.Pcap, pcap.Packet{Time: sample.Start, Link: 127, Data: []byte(radiotapWithFCS + withCRC(frame))})
	var rows strings.Builder
	var shaped bytes.Buffer
	total := run(t, file, ingest.View{}, policer, replay.Options{Rows: &rows, Shaped: &shaped}).Total
	if total.Packets.Sent != 3 || total.Bytes.Sent != 606 || !strings.HasSuffix(rows.String(), "3,0,0,303,default,green,sent,,egress,1\n") {
		t.Errorf("%+v\n%s", total.Packets, &rows)
	}
	if got := tshark(t, slices.Concat(file, shaped.Bytes()[24:]), "-e", "ip.len"); !slices.Equal(got, []string{"101,202,303", "101", "202", "303"}) {
		t.Errorf("tshark finds %q in the input and then the output", got)
	}
}

func TestAFramesChecksumIsKeptAndFollowsMarking(t *testing.T) {
	packets := wrapped(linkHeader{1, func(ip ipPacket) string { return withCRC(ip.ethernet()) }})
	packets[wrappedCount-1].Data[len(packets[wrappedCount-1].Data)-1]++
	file := sample.File(pcap.Pcap, packets...)
	le.PutUint32(file[20:], 0x24000001)
	if shaped := shapedOf(t, ingest.View{}, marker, file, pcap.Pcap); le.Uint32(shaped[20:]) != 0x24000001 {
		t.Errorf("the link type's field is %#x", le.Uint32(shaped[20:]))
	}
	radio := sample.File(pcap.Pcap, wrapped(linkTypes["radiotap, FCS"])...)
	shaped := slices.Concat(shapedOf(t, ingest.View{}, marker, file, pcap.PcapNG), shapedOf(t, ingest.View{}, marker, radio, pcap.PcapNG))
	lines := tshark(t, shaped, "-o", "eth.check_fcs:TRUE", "-o", "wlan.check_checksum:TRUE", "-e", "eth.fcs.status", "-e", "wlan.fcs.status")
	if want := slices.Concat(slices.Repeat([]string{"1\t"}, wrappedCount-1), []string{"0\t"}, slices.Repeat([]string{"\t1"}, wrappedCount)); !slices.Equal(lines, want) {
		t.Errorf("tshark says %q; want all good but the one that was bad", lines)
	}
}

func TestASuperPacketIsCutInsideAnyLinkHeader(t *testing.T) {
	merged, apart := sample.TCP("192.0.2.1:1", "192.0.2.2:2"), sample.TCP("192.0.2.1:1", "192.0.2.2:2")
	logged := func(p pcap.Packet) []byte { return []byte(linkTypes["NFLOG"].wrap(ipPacket(p.Data[14:]))) }
	shaped := shapedOf(t, ingest.View{MTU: 1500}, `rate = "1gbit"`, sample.File(pcap.Pcap, pcap.Packet{Time: sample.Start, Link: 239, Data: logged(merged.Packet(0, 4000))}), pcap.Pcap)
	if first := logged(apart.Packet(0, 1500)); !bytes.HasPrefix(shaped[24+16:], first) {
		t.Errorf("the first segment is % x", shaped[24+16:][:60])
	}
}

func TestWhatCannotBeReadIsBypassedAndNamed(t *testing.T) {
	frame := func(link pcap.LinkType, data string) pcap.Packet {
		return pcap.Packet{Time: sample.Start, Link: link, Data: []byte(data)}
	}
	ip, arp := wrapped(linkTypes["Ethernet"])[0], frame(1, macs+"\x81\x00\x00\x07\x08\x06"+zeros(28))
	encrypted, beacon := frame(105, wlan("\x08\x41")+zeros(50)), frame(105, wlan("\x80\x00")+zeros(50))
	for want, packets := range map[string][]pcap.Packet{
		"": {arp, beacon, ip},
		"3 frames could not be read, and bypassed the policy: 2 encrypted or compressed on link type 105 (802.11), 1 of link type 201 (Bluetooth)": {
			arp, frame(201, "\x45hci"), ip, encrypted, encrypted,
		},
		"no frame holds IP that Sluice can read, so all are bypassed: 2 ARP, 1 without IP on link type 105 (802.11)": {arp, beacon, arp},
	} {
		if got := warningsOf(t, ingest.View{}, packets...); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// FuzzFrames follows any frame of any link type through tunnels, cutting and output.
func FuzzFrames(f *testing.F) {
	for _, wrappings := range []map[string]linkHeader{linkTypes, otherLinkTypes, tunnels} {
		for _, w := range wrappings {
			f.Add(uint16(w.link), []byte(w.wrap(ipPacket(sample.TCP("192.0.2.1:1", "192.0.2.2:2").Packet(0, 120).Data[14:]))))
		}
	}
	f.Fuzz(func(t *testing.T, link uint16, frame []byte) {
		var packets []pcap.Packet
		for kept := range min(len(frame), 400) + 1 {
			packets = append(packets, pcap.Packet{Time: sample.Start, Link: pcap.LinkType(link), Data: frame[:kept], WireLength: len(frame)})
		}
		direction := run(t, sample.File(pcap.Pcap, packets...), ingest.View{MTU: 100, Decap: 8}, marker, replay.Options{Rows: io.Discard, Shaped: io.Discard, ShapedFormat: pcap.PcapNG})
		if direction.Total.Packets.In < int64(len(packets)) {
			t.Errorf("%d of %d frames are counted", direction.Total.Packets.In, len(packets))
		}
	})
}
