package packet

import (
	"bytes"
	"testing"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
)

func withTrafficClass(t *testing.T, version int, class uint8) []byte {
	ip := ipLayer(version, layers.IPProtocolUDP)
	switch ip := ip.(type) {
	case *layers.IPv4:
		ip.TOS = class
	case *layers.IPv6:
		ip.TrafficClass = class
	}
	return build(t, ip, &layers.UDP{SrcPort: 1, DstPort: 2}, gopacket.Payload("text"))
}

func TestMarkingChangesOnlySixBits(t *testing.T) {
	for _, version := range []int{4, 6} {
		for dscp := range uint8(64) {
			for ecn := range uint8(4) {
				data := withTrafficClass(t, version, (63-dscp)<<2|ecn)
				var h Header
				h.Parse(data, IP, 0)
				h.SetDSCP(data, dscp)
				if want := withTrafficClass(t, version, dscp<<2|ecn); !bytes.Equal(data, want) {
					t.Fatalf("IPv%d, DSCP %d, ECN %d:\n got %x\nwant %x", version, dscp, ecn, data, want)
				}
				if h.ECNCapable(data) != (ecn != 0) {
					t.Fatalf("IPv%d: ECN %d is misread", version, ecn)
				}
				if h.SetCongested(data); !bytes.Equal(data, withTrafficClass(t, version, dscp<<2|3)) {
					t.Fatalf("IPv%d, DSCP %d: setting CE gave %x", version, dscp, data)
				}
			}
		}
	}
}

// Every id gives another checksum, so this meets each carry.
func TestMarkingEqualsRecomputingTheChecksum(t *testing.T) {
	ip := ipLayer(4, layers.IPProtocolGRE).(*layers.IPv4)
	ip.Options = []layers.IPv4Option{{OptionType: 148, OptionLength: 4, OptionData: []byte{0, 0}}}
	for id := range 1 << 16 {
		ip.Id, ip.TOS = uint16(id), uint8(id%64)<<2
		data := build(t, ip)
		var h Header
		h.Parse(data, IP, 0)
		h.SetDSCP(data, uint8(id%61))
		if ip.TOS = uint8(id%61) << 2; !bytes.Equal(data, build(t, ip)) {
			t.Fatalf("id %#x: got %x, want %x", id, data, build(t, ip))
		}
	}
}
