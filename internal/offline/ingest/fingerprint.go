package ingest

import (
	"encoding/binary"
	"hash/maphash"

	"sluice/internal/packet"
)

var fingerprintSeed = maphash.MakeSeed()

// fingerprint describes a packet so that it can be recognised on another interface.
type fingerprint struct {
	content  uint64 // a hash of what neither a router nor NAT changes
	src, dst uint64 // hashes of address and port
	datagram uint64 // of a fragment, a hash of what it shares with the others
	length   int32  // after the IP headers; 0 for TCP and fragments, which may be a part of the packet
	seq      uint32 // of TCP
	tcpBytes int32  // of its payload
	id       uint16 // of IPv4
	ttl      uint8
	anyID    bool // the id is not known
	unique   bool // no sender has a reason to send the same bytes again at once
}

// key is what a packet has in common with all its copies, and with its first segment.
func (f *fingerprint) key() uint64 { return f.content + uint64(f.seq) }

// flow is the same in both directions.
func (f *fingerprint) flow() uint64 { return f.src + f.dst }

func fingerprintOf(a *Arrival) (f fingerprint) {
	const comparedBytes = 32 // as much as a short snaplen keeps on every kind of link
	const syn, ipv6Bytes = 0x02, 40
	be, h, frame := binary.BigEndian, &a.Header, a.Frame()
	if h.Version == 0 {
		const arpBytes = 28
		body := frame[min(linkHeaderBytes(a.Framing), len(frame)):]
		if len(body) == 0 {
			body = a.Data
		}
		return fingerprint{content: maphash.Bytes(fingerprintSeed, body[:min(len(body), arpBytes)]), unique: true}
	}

	ip, carried, ends := frame[h.LinkBytes():], h.AfterIP(frame), h.Addresses(frame)
	headers := ip[:len(ip)-len(carried)]
	length := max(h.Length-len(headers), 0)
	carried = carried[:min(len(carried), length)]
	f.src = maphash.Comparable(fingerprintSeed, maphash.Bytes(fingerprintSeed, ends[:len(ends)/2])+uint64(h.SrcPort))
	f.dst = maphash.Comparable(fingerprintSeed, maphash.Bytes(fingerprintSeed, ends[len(ends)/2:])+uint64(h.DstPort))
	var room [128]byte
	kept := append(room[:0], h.Proto)
	if f.ttl = ip[7]; h.Version == 4 {
		f.id, f.ttl = be.Uint16(ip[4:]), ip[8]
	}
	number, first := h.FragmentOf(frame)
	switch {
	case !h.Fragment:
		f.length = int32(length)
	case !first && h.Version == 4:
		kept = append(kept, ip[6:8]...) // its place in the datagram
	case !first:
		kept = append(kept, headers[max(len(headers)-8, ipv6Bytes):]...)
	}
	if h.Fragment {
		f.datagram = maphash.Bytes(fingerprintSeed, ends) + uint64(number)<<8 + uint64(h.Proto)
	}
	f.unique = f.id != 0 || h.Fragment

	switch {
	case h.Proto == packet.ProtoTCP && !h.Fragment && len(carried) >= 20:
		const sameInEverySegment = 0x36 // URG, ACK, RST and SYN
		headerBytes := max(int(carried[12]>>4)*4, 20)
		f.seq, f.tcpBytes, f.length = be.Uint32(carried[4:]), int32(max(length-headerBytes, 0)), 0
		f.unique = f.unique || f.tcpBytes > 0 || carried[13]&syn != 0
		kept = append(append(kept, carried[8:13]...), carried[13]&sameInEverySegment, carried[14], carried[15], byte(min(f.tcpBytes, 1)))
		if carried[13]&syn == 0 { // a router may clamp the MSS
			kept = append(kept, carried[20:min(headerBytes, len(carried), comparedBytes)]...)
		}
	case first && (h.Proto == packet.ProtoICMP || h.Proto == packet.ProtoICMPv6) && len(carried) >= 8:
		// NAT changes an echo's identifier, and the addresses that an error quotes.
		f.unique, kept = true, append(append(kept, carried[:2]...), carried[6:min(len(carried), 16)]...)
	default:
		if h.HasPorts {
			carried = carried[min(len(carried), 8):] // past the ports and UDP's checksum
		}
		kept = append(kept, carried[:min(len(carried), comparedBytes)]...)
	}
	if f.tcpBytes == 0 { // segments have ids of their own
		kept = be.AppendUint16(kept, f.id)
	}
	f.content = maphash.Bytes(fingerprintSeed, kept)
	return f
}

func linkHeaderBytes(framing packet.Framing) int {
	switch framing {
	case packet.Ethernet:
		return 14
	case packet.Cooked:
		return 16
	case packet.Cooked2:
		return 20
	}
	return 0
}
