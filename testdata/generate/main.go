// Generate writes the sample captures, the same on every run:
//
//	go run ./testdata/generate testdata
package main

import (
	"log"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"

	"sluice/internal/offline/pcap"
	"sluice/internal/offline/sample"
)

const (
	ms = time.Millisecond
	us = time.Microsecond

	// snapLength keeps the headers and little else, so that the files stay small.
	snapLength = 80
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: generate FOLDER")
	}
	for name, packets := range map[string][]pcap.Packet{
		"bulk.pcap": bulk(), "voice.pcap": voice(10 * time.Second), "bursts.pcap": bursts(), "mixed.pcapng": mixed(),
	} {
		slices.SortStableFunc(packets, func(a, b pcap.Packet) int { return a.Time.Compare(b.Time) })
		for i, p := range packets {
			packets[i].Data = p.Data[:min(len(p.Data), snapLength)]
		}
		file := sample.File(pcap.FormatFor(name, pcap.Pcap), packets...)
		if err := os.WriteFile(filepath.Join(os.Args[1], name), file, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

// bulk is a download of 1.5 MB by 192.0.2.10 with its acknowledgements: a
// window that doubles every 60 ms until it fills an 8 Mbit/s path.
func bulk() (packets []pcap.Packet) {
	const segments, roundTrip, gap = 1000, 60 * ms, 1500 * us
	data := sample.TCP("198.51.100.7:443", "192.0.2.10:50000")
	acks := sample.TCP("192.0.2.10:50000", "198.51.100.7:443")
	sent := 0
	for round, window := time.Duration(0), 4; sent < segments; round, window = round+roundTrip, min(2*window, int(roundTrip/gap)) {
		for i := range min(window, segments-sent) {
			at := round + time.Duration(i)*gap
			packets = append(packets, data.Packet(at, 1500))
			if sent++; sent%2 == 0 {
				acks.Ack = data.Seq
				packets = append(packets, acks.Packet(at+50*us, 40))
			}
		}
	}
	return packets
}

// voice is one side of a call: 200 bytes marked EF every 20 ms, up to 2 ms late.
func voice(length time.Duration) (packets []pcap.Packet) {
	call := sample.UDP("192.0.2.20:16384", "203.0.113.5:16384")
	call.DSCP = 46
	jitter := rand.NewPCG(1, 2)
	for at := time.Duration(0); at < length; at += 20 * ms {
		packets = append(packets, call.Packet(at+time.Duration(jitter.Uint64()%2000)*us, 200))
	}
	return packets
}

// bursts is a trickle with three bursts at 10 Mbit/s. Against 1 Mbit/s and
// 62,500 bytes (a window of half a second) the first fits, the second is twice
// too large but straddles a window's edge, and the third is as large and does not.
func bursts() (packets []pcap.Packet) {
	trickle := sample.UDP("192.0.2.10:40000", "198.51.100.7:9000")
	for at := time.Duration(0); at <= 4500*ms; at += 50 * ms {
		packets = append(packets, trickle.Packet(at, 100))
	}
	upload := sample.UDP("192.0.2.10:40001", "198.51.100.7:9001")
	for _, burst := range []struct {
		start time.Duration
		count int
	}{{600 * ms, 48}, {1952 * ms, 96}, {3200 * ms, 96}} {
		for i := range burst.count {
			packets = append(packets, upload.Packet(burst.start+time.Duration(i)*ms, 1250))
		}
	}
	return packets
}

// mixed is six seconds at a small site, 192.0.2.0/24 and 2001:db8:1::/48: a
// call, video in chunks over IPv6, a tagged upload in super-packets, and odds and ends.
func mixed() []pcap.Packet {
	packets := voice(6 * time.Second)
	video := sample.TCP("[2001:db8:2::7]:443", "[2001:db8:1::10]:50001")
	acks := sample.TCP("[2001:db8:1::10]:50001", "[2001:db8:2::7]:443")
	for chunk, count := range []int{150, 90, 170, 110} {
		for i := range count {
			at := 200*ms + time.Duration(chunk)*1400*ms + time.Duration(i)*2*ms
			packets = append(packets, video.Packet(at, 1500))
			if acks.Ack = video.Seq; i%4 == 3 {
				packets = append(packets, acks.Packet(at+40*us, 60))
			}
		}
	}
	upload := sample.TCP("192.0.2.30:50002", "198.51.100.9:22")
	upload.VLAN = 7
	for at := 2000 * ms; at < 4000*ms; at += 80 * ms {
		packets = append(packets, upload.Packet(at, 40+10*1460))
	}
	return append(packets, oddsAndEnds()...)
}

// oddsAndEnds is ARP, neighbour discovery, an extension header and two fragments.
func oddsAndEnds() []pcap.Packet {
	host4, peer4 := net.IP{192, 0, 2, 10}, net.IP{198, 51, 100, 7}
	host6, peer6 := net.ParseIP("2001:db8:1::10"), net.ParseIP("2001:db8:2::7")
	ipv6 := func(next layers.IPProtocol) *layers.IPv6 {
		return &layers.IPv6{Version: 6, HopLimit: 255, NextHeader: next, SrcIP: host6, DstIP: peer6}
	}
	fragment := func(flags layers.IPv4Flag, offset uint16) *layers.IPv4 {
		return &layers.IPv4{Version: 4, Id: 7, Flags: flags, FragOffset: offset / 8, TTL: 64, Protocol: layers.IPProtocolUDP, SrcIP: peer4, DstIP: host4}
	}
	arp := &layers.ARP{
		AddrType: layers.LinkTypeEthernet, Protocol: layers.EthernetTypeIPv4, Operation: layers.ARPRequest,
		SourceHwAddress: []byte{2, 0, 0, 0, 0, 1}, SourceProtAddress: host4, DstHwAddress: make([]byte, 6), DstProtAddress: []byte{192, 0, 2, 1},
	}
	solicit := &layers.ICMPv6{TypeCode: layers.CreateICMPv6TypeCode(layers.ICMPv6TypeNeighborSolicitation, 0)}
	if err := solicit.SetNetworkLayerForChecksum(ipv6(layers.IPProtocolICMPv6)); err != nil {
		log.Fatal(err)
	}
	paddingOption := gopacket.Payload{byte(layers.IPProtocolUDP), 0, 1, 4, 0, 0, 0, 0}
	// gopacket cannot serialise a UDP header apart from its whole payload.
	udpOf108 := gopacket.Payload{0x9c, 0x40, 0x23, 0x28, 0, 108, 0xff, 0xff}
	udpOf2000 := gopacket.Payload{0x23, 0x28, 0x9c, 0x40, 0x07, 0xd0, 0, 0}
	return []pcap.Packet{
		sample.Frame(100*ms, layers.EthernetTypeARP, arp),
		sample.Frame(150*ms, layers.EthernetTypeIPv6, ipv6(layers.IPProtocolICMPv6), solicit, &layers.ICMPv6NeighborSolicitation{TargetAddress: peer6}),
		sample.Frame(900*ms, layers.EthernetTypeIPv6, ipv6(layers.IPProtocolIPv6Destination), paddingOption, udpOf108, make(gopacket.Payload, 100)),
		sample.Frame(1200*ms, layers.EthernetTypeIPv4, fragment(layers.IPv4MoreFragments, 0), udpOf2000, make(gopacket.Payload, 1472)),
		sample.Frame(1201*ms, layers.EthernetTypeIPv4, fragment(0, 1480), make(gopacket.Payload, 520)),
	}
}
