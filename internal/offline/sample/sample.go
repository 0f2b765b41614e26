// Package sample builds made-up traffic with gopacket, for the demo, for tests and for the captures in testdata.
package sample

import (
	"bytes"
	"net"
	"net/netip"
	"time"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"

	"sluice/internal/offline/pcap"
)

// Start is when every sample capture begins.
var Start = time.Date(2026, time.January, 1, 12, 0, 0, 0, time.UTC)

// Flow is one direction of a TCP or UDP conversation, over IPv4 or IPv6.
type Flow struct {
	Src, Dst netip.AddrPort
	Proto    layers.IPProtocol
	DSCP     uint8
	VLAN     uint16 // 0 for none
	Seq, Ack uint32 // of the next TCP segment
}

// TCP returns a flow between two ends such as "192.0.2.1:443".
func TCP(src, dst string) *Flow {
	return &Flow{Src: netip.MustParseAddrPort(src), Dst: netip.MustParseAddrPort(dst), Proto: layers.IPProtocolTCP}
}

// UDP is like TCP.
func UDP(src, dst string) *Flow {
	f := TCP(src, dst)
	f.Proto = layers.IPProtocolUDP
	return f
}

// Packet returns the flow's next Ethernet frame, of this IP length, stamped this long after Start.
func (f *Flow) Packet(at time.Duration, ipLength int) pcap.Packet {
	var network interface {
		gopacket.NetworkLayer
		gopacket.SerializableLayer
	}
	src, dst := f.Src.Addr().AsSlice(), f.Dst.Addr().AsSlice()
	etherType, payloadBytes := layers.EthernetTypeIPv4, ipLength-20
	network = &layers.IPv4{Version: 4, TOS: f.DSCP << 2, TTL: 64, Protocol: f.Proto, SrcIP: src, DstIP: dst}
	if f.Src.Addr().Is6() {
		etherType, payloadBytes = layers.EthernetTypeIPv6, ipLength-40
		network = &layers.IPv6{Version: 6, TrafficClass: f.DSCP << 2, HopLimit: 64, NextHeader: f.Proto, SrcIP: src, DstIP: dst}
	}

	var transport interface {
		gopacket.SerializableLayer
		SetNetworkLayerForChecksum(gopacket.NetworkLayer) error
	}
	if f.Proto == layers.IPProtocolTCP {
		transport = &layers.TCP{SrcPort: layers.TCPPort(f.Src.Port()), DstPort: layers.TCPPort(f.Dst.Port()), Seq: f.Seq, Ack: f.Ack, ACK: true, Window: 65535}
		payloadBytes -= 20
		f.Seq += uint32(payloadBytes)
	} else {
		transport = &layers.UDP{SrcPort: layers.UDPPort(f.Src.Port()), DstPort: layers.UDPPort(f.Dst.Port())}
		payloadBytes -= 8
	}
	must(transport.SetNetworkLayerForChecksum(network))

	stack := []gopacket.SerializableLayer{network, transport, make(gopacket.Payload, payloadBytes)}
	if f.VLAN != 0 {
		tag := &layers.Dot1Q{VLANIdentifier: f.VLAN, Type: etherType}
		return Frame(at, layers.EthernetTypeDot1Q, append([]gopacket.SerializableLayer{tag}, stack...)...)
	}
	return Frame(at, etherType, stack...)
}

// Frame returns an Ethernet frame that carries any layers, stamped this long after Start.
func Frame(at time.Duration, etherType layers.EthernetType, carried ...gopacket.SerializableLayer) pcap.Packet {
	ethernet := &layers.Ethernet{SrcMAC: net.HardwareAddr{2, 0, 0, 0, 0, 1}, DstMAC: net.HardwareAddr{2, 0, 0, 0, 0, 2}, EthernetType: etherType}
	frame := gopacket.NewSerializeBuffer()
	options := gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}
	must(gopacket.SerializeLayers(frame, options, append([]gopacket.SerializableLayer{ethernet}, carried...)...))
	return pcap.Packet{Time: Start.Add(at), Data: frame.Bytes(), WireLength: len(frame.Bytes()), Link: pcap.LinkEthernet}
}

// File returns a capture of one or more packets.
func File(format pcap.Format, packets ...pcap.Packet) []byte {
	var file bytes.Buffer
	w, err := pcap.NewWriter(&file, format, packets[0].Link)
	must(err)
	for i := range packets {
		must(w.Write(&packets[i]))
	}
	must(w.Flush())
	return file.Bytes()
}

// must panics, because only a mistake in the caller's own description can fail here.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
