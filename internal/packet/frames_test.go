package packet

import (
	"net"
	"slices"
	"testing"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
)

var (
	src4, dst4 = net.IP{192, 0, 2, 1}, net.IP{198, 51, 100, 2}
	src6, dst6 = net.ParseIP("2001:db8::1"), net.ParseIP("2001:db8::2")
)

type networkLayer interface {
	gopacket.NetworkLayer
	gopacket.SerializableLayer
}

func ipLayer(version int, proto layers.IPProtocol) networkLayer {
	if version == 4 {
		return &layers.IPv4{Version: 4, TTL: 64, Id: 0xfffe, Protocol: proto, SrcIP: src4, DstIP: dst4}
	}
	return &layers.IPv6{Version: 6, HopLimit: 64, FlowLabel: 0xabcde, NextHeader: proto, SrcIP: src6, DstIP: dst6}
}

// build has gopacket write an IP packet, with right lengths and checksums.
func build(t testing.TB, ip networkLayer, rest ...gopacket.SerializableLayer) []byte {
	t.Helper()
	for _, layer := range rest {
		if summed, ok := layer.(interface {
			SetNetworkLayerForChecksum(gopacket.NetworkLayer) error
		}); ok {
			if err := summed.SetNetworkLayerForChecksum(ip); err != nil {
				t.Fatal(err)
			}
		}
	}
	buffer := gopacket.NewSerializeBuffer()
	options := gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}
	if err := gopacket.SerializeLayers(buffer, options, append([]gopacket.SerializableLayer{ip}, rest...)...); err != nil {
		t.Fatal(err)
	}
	return buffer.Bytes()
}

func udpPacket(t testing.TB, version, payloadBytes int) []byte {
	return build(t, ipLayer(version, layers.IPProtocolUDP), &layers.UDP{SrcPort: 1000, DstPort: 2000}, gopacket.Payload(make([]byte, payloadBytes)))
}

func ethernet(afterAddresses ...byte) []byte { return append(make([]byte, 12), afterAddresses...) }

// withVirtio puts a virtio header before a frame, and leaves its checksum unfinished as the kernel does.
func withVirtio(link, ip []byte, gsoType uint8, segmentBytes int) []byte {
	data := slices.Concat(make([]byte, VirtioBytes), link, ip)
	var h Header
	h.Parse(ip, IP, 0)
	start := len(link) + int(h.transport)
	data[virtioFlags], data[virtioGSOType] = checksumUnfinished, gsoType
	native.PutUint16(data[virtioGSOSize:], uint16(segmentBytes))
	native.PutUint16(data[virtioChecksumStart:], uint16(start))
	native.PutUint16(data[virtioChecksumOffset:], uint16(h.checksumOffset()))
	be.PutUint16(data[VirtioBytes+start+h.checksumOffset():], h.pseudoHeaderSum(ip))
	return data
}
