// Package pcap reads and writes pcap and pcapng files as streams.
//
// All the workarounds for gopacket's pcapgo are here. It reads and writes the
// records of classic files. It is not used for pcapng, where it trusts block
// lengths, scales some resolutions wrongly, keeps eight bits of a link type and
// cannot write a packet's comment.
package pcap

import (
	"fmt"
	"time"

	"sluice/internal/packet"
)

// MaxPacketBytes is the longest packet read: eight times the largest that Linux builds.
const MaxPacketBytes = 4 << 20

// Packet is one record of a capture.
type Packet struct {
	Time       time.Time // zero if the record has none
	Data       []byte    // what was captured of the frame
	WireLength int       // the frame's original length, at least len(Data)
	Link       LinkType
	Comment    []byte          // written to pcapng; never read
	Context    *packet.Context // read from the comment in a [Recording]; must not be changed
}

// Format is a kind of capture file.
type Format uint8

// The formats.
const (
	Pcap Format = iota
	PcapNG
)

// LinkType is a capture's number for what comes before the IP header. Unlike
// gopacket's, it has all sixteen bits.
type LinkType uint16

// The link types that can be shaped.
const (
	LinkNull     LinkType = 0
	LinkEthernet LinkType = 1
	LinkRaw      LinkType = 101
	LinkLoop     LinkType = 108
	LinkCooked   LinkType = 113
	LinkIPv4     LinkType = 228
	LinkIPv6     LinkType = 229
	LinkCooked2  LinkType = 276

	// Old tools wrote their system's own number for raw IP.
	linkRawLinux   LinkType = 12
	linkRawOpenBSD LinkType = 14
)

// Framing says how to parse a frame of this link type, if that is possible.
func (l LinkType) Framing() (framing packet.Framing, supported bool) {
	switch l {
	case LinkEthernet:
		return packet.Ethernet, true
	case LinkRaw, LinkIPv4, LinkIPv6, linkRawLinux, linkRawOpenBSD:
		return packet.IP, true
	case LinkCooked:
		return packet.Cooked, true
	case LinkCooked2:
		return packet.Cooked2, true
	case LinkNull, LinkLoop:
		return packet.Loopback, true
	}
	return 0, false
}

var linkNames = map[LinkType]string{
	LinkNull: "loopback", LinkLoop: "OpenBSD loopback", LinkEthernet: "Ethernet",
	LinkRaw: "raw IP", LinkIPv4: "raw IPv4", LinkIPv6: "raw IPv6",
	LinkCooked: "Linux cooked v1", LinkCooked2: "Linux cooked v2",
	6: "Token Ring", 9: "PPP", 10: "FDDI", 50: "PPP in HDLC", 104: "Cisco HDLC", 105: "802.11",
	119: "802.11 with Prism header", 127: "802.11 with radiotap", 187: "Bluetooth", 189: "USB", 192: "PPI",
	195: "802.15.4", 201: "Bluetooth", 220: "USB", 227: "CAN", 239: "NFLOG", 249: "USB", 253: "netlink", 258: "PKTAP",
}

func (l LinkType) String() string {
	if name, known := linkNames[l]; known {
		return fmt.Sprintf("%d (%s)", uint16(l), name)
	}
	return fmt.Sprint(uint16(l))
}

// DamageError means that a capture cannot be read past some point. The packets
// before it were sound.
type DamageError struct {
	Offset     int64 // of the record that could not be read
	Compressed bool  // Offset counts bytes after decompression
	Cause      string
}

func (e *DamageError) Error() string {
	unpacked := ""
	if e.Compressed {
		unpacked = " of the unpacked data"
	}
	return fmt.Sprintf("%s at byte offset %d%s", e.Cause, e.Offset, unpacked)
}
