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
	FCSBytes   uint8           // of the checksum that ends the frame, if the file says so
	Inbound    bool            // by pcapng's direction flag; written only to a [Recording]
	Number     uint64          // in the capture, from 1; never written
	Interface  *Interface      // nil in a pcap file; never written
	Comment    []byte          // written to pcapng; never read
	Context    *packet.Context // read from the comment in a [Recording]; must not be changed
}

// Interface is where a packet was captured.
type Interface struct {
	Number            uint32 // in its pcapng section, from 0
	Name, Description string
	HasSiblings       bool // its section has described another interface by now
}

// Format is a kind of capture file.
type Format uint8

// The formats.
const (
	Pcap Format = iota
	PcapNG
)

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
