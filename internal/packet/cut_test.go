package packet

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"pgregory.net/rapid"
)

// superPacket describes a test packet, and has gopacket build any run of its segments.
type superPacket struct {
	version      int
	udp          bool
	payload      []byte
	segmentBytes int
}

func (s superPacket) run(t testing.TB, first, count int) []byte {
	from := first * s.segmentBytes
	to := min(from+count*s.segmentBytes, len(s.payload))
	proto, transport := layers.IPProtocolUDP, gopacket.SerializableLayer(&layers.UDP{SrcPort: 1, DstPort: 2})
	if last := to == len(s.payload); !s.udp {
		proto, transport = layers.IPProtocolTCP, &layers.TCP{
			SrcPort: 1, DstPort: 2, Seq: 0xffffff00 + uint32(from), ACK: true, CWR: first == 0, PSH: last, FIN: last,
			Options: []layers.TCPOption{{OptionType: layers.TCPOptionKindTimestamps, OptionData: make([]byte, 8)}},
		}
	}
	ip := ipLayer(s.version, proto)
	if ip, ok := ip.(*layers.IPv4); ok {
		ip.Id += uint16(first)
	}
	return build(t, ip, transport, gopacket.Payload(s.payload[from:to]))
}

func (s superPacket) live(t testing.TB, link []byte, first, count int) []byte {
	gsoType := map[int]uint8{4: gsoTCPv4, 6: gsoTCPv6}[s.version]
	if s.udp {
		gsoType = gsoUDP
	}
	if count == 1 {
		return withVirtio(link, s.run(t, first, count), gsoNone, 0)
	}
	return withVirtio(link, s.run(t, first, count), gsoType, s.segmentBytes)
}

func drawSuperPacket(t *rapid.T) (s superPacket, total, first, count int) {
	s = superPacket{
		version: rapid.SampledFrom([]int{4, 6}).Draw(t, "version"), udp: rapid.Bool().Draw(t, "udp"),
		segmentBytes: rapid.IntRange(1, 1448).Draw(t, "segment bytes"),
	}
	total = rapid.IntRange(2, 44).Draw(t, "segments")
	s.payload = make([]byte, (total-1)*s.segmentBytes+rapid.IntRange(1, s.segmentBytes).Draw(t, "last"))
	_, _ = rand.NewChaCha8([32]byte{}).Read(s.payload)
	first = rapid.IntRange(0, total-1).Draw(t, "first")
	return s, total, first, rapid.IntRange(1, total-first).Draw(t, "count")
}

func TestPiecesEqualPacketsBuiltFromScratch(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		s, total, first, count := drawSuperPacket(r)
		link := ethernet(0x81, 0, 0, 5, 0x08, 0x00)
		data, want := s.live(t, link, 0, total), s.live(t, link, first, count)
		if rapid.Bool().Draw(r, "checksum already verified") {
			data[virtioFlags] = 2
		}
		var h, reparsed Header
		h.Parse(data, VirtioEthernet, 0)
		if segments, _, _ := h.Segments(); segments != total {
			r.Fatalf("%d segments, want %d", segments, total)
		}
		dst := make([]byte, h.PieceBytes(count))
		if rapid.Bool().Draw(r, "in place") {
			dst = data[first*h.SegmentBytes():]
		}
		got, piece := h.Cut(dst, data, first, count)
		native.PutUint16(want[virtioHeaderLength:], uint16(h.PieceBytes(0)-VirtioBytes))
		if !bytes.Equal(got, want) {
			r.Fatalf("headers differ:\n got %x\nwant %x", got[:h.PieceBytes(0)], want[:h.PieceBytes(0)])
		}
		if reparsed.Parse(got, VirtioEthernet, 0); reparsed != piece {
			r.Fatalf("header %+v, but the frame parses as %+v", piece, reparsed)
		}
		if count == 1 && !s.udp && !bytes.Equal(WithoutVirtio(got)[len(link):], s.run(t, first, 1)) {
			// 0 and 0xffff are the same checksum.
			if be.Uint16(s.run(t, first, 1)[int(piece.transport-piece.network)+16:]) != 0 {
				r.Fatal("finishing the checksum gave a wrong one")
			}
		}
	})
}

func TestCapturedPiecesHaveFinishedChecksums(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		s, total, first, count := drawSuperPacket(r)
		s.udp = false
		data := s.run(t, 0, total)
		var h Header
		h.Parse(data, IP, len(data))
		h.Divide(data, len(s.run(t, 0, 1)))
		if got, _ := h.Cut(make([]byte, h.PieceBytes(count)), data, first, count); !bytes.Equal(got, s.run(t, first, count)) {
			r.Fatal("the piece differs from one built from scratch")
		}
	})
}

func TestTunnelledSuperPacketIsLeftWhole(t *testing.T) {
	data := superPacket{4, true, make([]byte, 3000), 1000}.live(t, nil, 0, 3)
	native.PutUint16(data[virtioChecksumStart:], 70)
	var h Header
	h.Parse(data, VirtioIP, 0)
	if count, _, _ := h.Segments(); count != 1 {
		t.Errorf("it would be cut into %d", count)
	}
}

func TestNothingAllocates(t *testing.T) {
	data := superPacket{6, false, make([]byte, 3000), 1000}.live(t, nil, 0, 3)
	dst := make([]byte, len(data))
	var h Header
	if allocations := testing.AllocsPerRun(100, func() {
		h.Parse(data, VirtioIP, 0)
		h.SetDSCP(data, 1)
		h.Cut(dst, data, 1, 1)
	}); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func FuzzCut(f *testing.F) {
	f.Add(superPacket{4, false, []byte("abcdefghij"), 3}.live(f, ethernet(8, 0), 0, 4), uint8(2))
	f.Add(superPacket{6, true, []byte("abcdefghij"), 4}.live(f, ethernet(0x88, 0x64, 0x11, 0, 0, 1, 0, 0, 0, 0x57), 0, 3), uint8(1))
	f.Fuzz(func(t *testing.T, data []byte, perPiece uint8) {
		var h, reparsed Header
		h.Parse(data, VirtioEthernet, 0)
		total, _, _ := h.Segments()
		if total == 1 || h.Length > 0xffff {
			return
		}
		var payload []byte
		for first, step := 0, int(perPiece)+1; first < total; first += step {
			count := min(step, total-first)
			frame, piece := h.Cut(make([]byte, h.PieceBytes(count)), data, first, count)
			reparsed.Parse(frame, VirtioEthernet, 0)
			if segments, _, _ := reparsed.Segments(); segments != count || reparsed != piece {
				t.Fatalf("a piece of %d segments, %+v, parses as %+v", count, piece, reparsed)
			}
			payload = append(payload, frame[h.payload:]...)
		}
		if !slices.Equal(payload, data[h.payload:int(h.network)+h.Length]) {
			t.Fatal("the pieces do not add up to the payload")
		}
	})
}
