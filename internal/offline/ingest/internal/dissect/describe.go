package dissect

import (
	"fmt"

	"sluice/internal/offline/pcap"
	"sluice/internal/packet"
)

const etherMACsec = 0x88e5

var etherTypeNames = map[uint16]string{
	0x0806: "ARP", 0x8035: "RARP", 0x8100: "VLAN", 0x86dd: "neighbour discovery", 0x8809: "LACP", 0x8847: "MPLS without IP",
	0x8863: "PPPoE discovery", 0x8864: "PPPoE without IP", 0x888e: "802.1X", 0x8892: "PROFINET", 0x88a4: "EtherCAT",
	0x88b8: "GOOSE", 0x88cc: "LLDP", etherMACsec: "MACsec", 0x88f7: "PTP", 0x8906: "FCoE",
}

// Kind is what a frame that is bypassed was. It can be a map's key.
type Kind struct {
	Link      pcap.LinkType
	Content   Content
	etherType uint16 // 0 if it has none
}

// KindOf describes a frame in which the engine has found nothing to shape.
func KindOf(link pcap.LinkType, frame []byte, payload Payload) Kind {
	const longest8023, llc = 1500, 1
	kind := Kind{Link: link, Content: payload.Content}
	data := frame[payload.Offset:]
	var typeAt, next int
	switch payload.Framing {
	case packet.Ethernet:
		typeAt, next = 12, 14
	case packet.Cooked:
		typeAt, next = 14, 16
	case packet.Cooked2:
		typeAt, next = 0, 20
	case packet.EtherType:
		typeAt, next = 0, 2
	default:
		return kind
	}
	for ; next <= len(data); typeAt, next = next+2, next+4 {
		if kind.etherType = be.Uint16(data[typeAt:]); kind.etherType != 0x8100 && kind.etherType != 0x88a8 {
			break
		}
	}
	if kind.etherType == etherMACsec {
		kind.Content = Encrypted
	} else if kind.etherType != 0 && kind.etherType <= longest8023 {
		kind.etherType = llc
	}
	return kind
}

// Unreadable reports whether the frame may have held IP.
func (k Kind) Unreadable() bool { return k.Content == Encrypted || k.Content == UnknownLink }

func (k Kind) String() string {
	switch name, known := etherTypeNames[k.etherType]; {
	case known:
		return name
	case k.Content == UnknownLink:
		return fmt.Sprintf("of link type %v", k.Link)
	case k.Content == Encrypted:
		return fmt.Sprintf("encrypted or compressed on link type %v", k.Link)
	case k.etherType == 0:
		return fmt.Sprintf("without IP on link type %v", k.Link)
	case k.etherType == 1:
		return "802.2 LLC, such as spanning tree"
	}
	return fmt.Sprintf("of EtherType %#04x", k.etherType)
}
