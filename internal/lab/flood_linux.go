package lab

import (
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"time"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"golang.org/x/sys/unix"
)

// A FloodKind is a way to strain a shaper's memory or its parser.
type FloodKind string

// The kinds of flood.
const (
	TinyPackets FloodKind = "tiny packets"
	NewFlows    FloodKind = "new flows"
	NewHosts    FloodKind = "new hosts"
	Malformed   FloodKind = "malformed headers"
)

// FloodKinds lists them all.
var FloodKinds = []FloodKind{TinyPackets, NewFlows, NewHosts, Malformed}

// A Flood is a run of frames written straight to an Ethernet link, so that they
// meet its egress hook whatever they hold. They bear documentation addresses
// and are for a MAC address that nobody has, so the other end discards them.
type Flood struct {
	From  *Host
	Dev   string
	Kind  FloodKind
	Count int
	Gap   time.Duration // between frames, on average
}

// Offsets in the frames of a flood.
const (
	ipStart      = 14
	source4      = ipStart + 12
	transport4   = ipStart + 20
	source6      = ipStart + 8
	transport6   = ipStart + 40
	floodPadding = 32
)

// Send sends the flood. The end of the context stops it early, without error.
func (f Flood) Send(ctx context.Context) error {
	fd, err := f.From.packetSocket(f.Dev, unix.SOCK_RAW, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd) //nolint:errcheck // Frames are not buffered.
	v4, err4 := udpFrame(Client4, Server4)
	v6, err6 := udpFrame(Client6, Server6)
	if err := errors.Join(err4, err6); err != nil {
		return err
	}
	scratch, began := make([]byte, 0, len(v6)+floodPadding), time.Now()
	for i := 0; i < f.Count && ctx.Err() == nil; i++ {
		if i%batchSize == 0 {
			sleepUntil(began.Add(time.Duration(i) * f.Gap))
		}
		_, _ = unix.Write(fd, f.Kind.frame(scratch, v4, v6)) // A full or downed link refuses some.
	}
	return nil
}

// frame builds the next one in the empty buffer that it is given.
func (k FloodKind) frame(frame, v4, v6 []byte) []byte {
	switch k {
	case NewFlows:
		frame = append(frame, v4...)
		binary.BigEndian.PutUint32(frame[transport4:], rand.Uint32())
		return frame
	case NewHosts:
		frame = append(frame, v6...)
		binary.BigEndian.PutUint32(frame[source6+4:], rand.Uint32()) // within 2001:db8::/32, each in a /64 of its own
		return frame
	case Malformed:
		if rand.N(2) == 0 {
			return damage(append(frame, v4...), source4, transport4)
		}
		return damage(append(frame, v6...), source6, transport6)
	}
	return v4
}

// damage overwrites a few bytes, sparing the addresses, and cuts the frame anywhere.
func damage(frame []byte, addresses, transport int) []byte {
	frame = append(frame, make([]byte, floodPadding)...)
	for range 1 + rand.N(12) {
		if i := ipStart + rand.N(len(frame)-ipStart); i < addresses || i >= transport {
			frame[i] = byte(rand.Uint32())
		}
	}
	return frame[:ipStart+1+rand.N(len(frame)-ipStart)]
}

// udpFrame builds an empty datagram to the discard port.
func udpFrame(from, to netip.Addr) ([]byte, error) {
	ethernet := &layers.Ethernet{SrcMAC: net.HardwareAddr{0, 0, 0x5e, 0, 0x53, 1}, DstMAC: net.HardwareAddr{0, 0, 0x5e, 0, 0x53, 2}}
	var ip gopacket.SerializableLayer
	if from.Is4() {
		ethernet.EthernetType = layers.EthernetTypeIPv4
		ip = &layers.IPv4{Version: 4, TTL: 1, Protocol: layers.IPProtocolUDP, SrcIP: from.AsSlice(), DstIP: to.AsSlice()}
	} else {
		ethernet.EthernetType = layers.EthernetTypeIPv6
		ip = &layers.IPv6{Version: 6, HopLimit: 1, NextHeader: layers.IPProtocolUDP, SrcIP: from.AsSlice(), DstIP: to.AsSlice()}
	}
	buffer := gopacket.NewSerializeBuffer()
	err := gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true}, ethernet, ip, &layers.UDP{SrcPort: 9, DstPort: 9})
	return buffer.Bytes(), err
}
