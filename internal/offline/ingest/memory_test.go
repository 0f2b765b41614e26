package ingest

import (
	"encoding/binary"
	"testing"

	"sluice/internal/offline/pcap"
	"sluice/internal/offline/sample"
)

func TestLookingForCopiesTakesBoundedMemory(t *testing.T) {
	const cookedHeader = "\x00\x00\x00\x01\x00\x06\x00\x00\x00\x00\x00\x00\x00\x00\x08\x00"
	frame := sample.UDP("192.0.2.1:1", "192.0.2.2:2").Packet(0, 100)
	frame.Link, frame.Data = pcap.LinkCooked, append([]byte(cookedHeader), frame.Data[14:]...)
	frame.WireLength = len(frame.Data)
	a, c := Arrival{Packet: frame}, copyFinder{}
	a.parse()
	for i := range uint32(3 * mostRemembered) {
		binary.BigEndian.PutUint32(a.Data[8:], i)     // the sender's link address
		binary.BigEndian.PutUint32(a.Data[16+28:], i) // the payload
		c.locate(&a.Packet)
		c.leavesOut(&a)
	}
	if most := max(len(c.packets), len(c.newest), len(c.stacks)); most == 0 || most > mostRemembered || c.found != 0 {
		t.Errorf("it keeps %d entries, and found %d copies", most, c.found)
	}
}
