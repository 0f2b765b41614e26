package shapetest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"net/netip"
	"slices"
	"testing/iotest"
	"time"

	"github.com/google/gopacket/layers"

	"sluice/internal/offline/pcap"
	"sluice/internal/offline/sample"
	"sluice/policy"
)

// Packet describes one for [Capture]. The zero value is 1,500 bytes of UDP over IPv4.
type Packet struct {
	At     time.Duration // when it arrives
	Length int           // with its IP header
	// An address that is left out is one for documentation, of the other's IP version.
	Src, Dst netip.AddrPort
	TCP      bool
	DSCP     policy.DSCP
}

// Capture returns a capture of the packets, in order of time, for [Replay].
// If one of them is impossible, reading it fails.
func Capture(packets ...Packet) io.Reader {
	var file bytes.Buffer
	if err := writeCapture(&file, packets); err != nil {
		return iotest.ErrReader(err)
	}
	return &file
}

func writeCapture(file io.Writer, packets []Packet) error {
	w, err := pcap.NewWriter(file, pcap.PcapNG, pcap.LinkRaw)
	if err != nil {
		return err
	}
	origin := time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)
	for _, p := range slices.SortedStableFunc(slices.Values(packets), func(a, b Packet) int { return cmp.Compare(a.At, b.At) }) {
		data, err := p.encode()
		if err != nil {
			return fmt.Errorf("the packet at %v: %w", p.At, err)
		}
		const headerRoom = 60 // the payload is left out, as by a short snaplen
		if err := w.Write(&pcap.Packet{Time: origin.Add(p.At), Data: data[:min(len(data), headerRoom)], WireLength: len(data), Link: pcap.LinkRaw}); err != nil {
			return err
		}
	}
	return w.Flush()
}

func (p Packet) encode() ([]byte, error) {
	src, dst := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")
	if p.Src.Addr().Is6() || p.Dst.Addr().Is6() {
		src, dst = netip.MustParseAddr("2001:db8::1"), netip.MustParseAddr("2001:db8::2")
	}
	src, dst = cmp.Or(p.Src.Addr(), src), cmp.Or(p.Dst.Addr(), dst)
	flow := sample.Flow{Src: netip.AddrPortFrom(src, p.Src.Port()), Dst: netip.AddrPortFrom(dst, p.Dst.Port()), Proto: layers.IPProtocolUDP, DSCP: uint8(p.DSCP)}
	length, headerBytes := cmp.Or(p.Length, mtu), 20+8
	if p.TCP {
		flow.Proto, headerBytes = layers.IPProtocolTCP, 20+20
	}
	if src.Is6() {
		headerBytes += 20
	}
	const highestDSCP = 63
	switch {
	case src.Is6() != dst.Is6():
		return nil, errors.New("it has both an IPv4 and an IPv6 address")
	case length < headerBytes || length > math.MaxUint16:
		return nil, fmt.Errorf("a length of %d is out of range; use %d to %d", length, headerBytes, math.MaxUint16)
	case p.DSCP > highestDSCP:
		return nil, fmt.Errorf("a DSCP of %d is out of range; use 0 to %d", uint8(p.DSCP), highestDSCP)
	}
	const ethernetBytes = 14
	return flow.Packet(0, length).Data[ethernetBytes:][:length], nil
}
