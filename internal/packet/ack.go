package packet

import "bytes"

// The flags of a TCP header's 13th and 14th bytes.
const (
	tcpACK      = 0x010
	tcpSYN      = 0x002
	tcpRST      = 0x004
	tcpECNFlags = 0x1c0 // AE, CWR and ECE
	tcpAllFlags = 0xfff
)

// acknowledgement is what a TCP segment tells the other side about what has arrived.
type acknowledgement struct {
	number    uint32
	flags     uint16
	sack      []byte // pairs of edges
	timestamp []byte
	pure      bool // it has no data, and no option but the two above
}

// Supersedes reports whether this packet tells its receiver all that an earlier one
// of the same flow would, and acknowledges more. Only a pure TCP ACK can be superseded.
func (h *Header) Supersedes(data []byte, earlier *Header, earlierData []byte) bool {
	old, ok := earlier.acknowledgement(earlierData)
	if !ok || !old.pure || old.flags&^tcpECNFlags != tcpACK {
		return false
	}
	later, ok := h.acknowledgement(data)
	switch {
	case !ok || later.flags&(tcpACK|tcpSYN|tcpRST) != tcpACK || (later.flags^old.flags)&tcpECNFlags != 0:
		return false
	case h.SrcPort != earlier.SrcPort || h.DstPort != earlier.DstPort || !bytes.Equal(h.Addresses(data), earlier.Addresses(earlierData)):
		return false
	case !before(old.number, later.number): // a duplicate signals loss
		return false
	case old.timestamp != nil && (later.timestamp == nil || before(be.Uint32(later.timestamp), be.Uint32(old.timestamp))):
		return false
	}
	for block := old.sack; len(block) > 0; block = block[8:] {
		// A block below the number reports a needless retransmission (RFC 2883), which nothing later repeats.
		if left, right := be.Uint32(block), be.Uint32(block[4:]); before(left, old.number) || !later.covers(left, right) {
			return false
		}
	}
	return true
}

// before compares numbers that wrap around.
func before(a, b uint32) bool { return int32(a-b) < 0 }

func (a *acknowledgement) covers(left, right uint32) bool {
	for block := a.sack; len(block) > 0; block = block[8:] {
		if !before(left, be.Uint32(block)) && !before(be.Uint32(block[4:]), right) {
			return true
		}
	}
	return !before(a.number, right)
}

func (h *Header) acknowledgement(data []byte) (a acknowledgement, ok bool) {
	end := h.transportEnd(data)
	if h.Proto != ProtoTCP || end == 0 {
		return a, false
	}
	const endOfOptions, padding, sack, timestamp = 0, 1, 5, 8
	tcp := data[h.transport:end]
	a.number, a.flags, a.pure = be.Uint32(tcp[8:]), be.Uint16(tcp[12:])&tcpAllFlags, end == int(h.network)+h.Length
	for options := tcp[tcpHeaderBytes:]; len(options) > 0 && options[0] != endOfOptions; {
		length := 1
		if options[0] != padding {
			if len(options) < 2 || options[1] < 2 || int(options[1]) > len(options) {
				return a, false
			}
			length = int(options[1])
		}
		switch kind := options[0]; {
		case kind == sack && length%8 == 2:
			a.sack = options[2:length]
		case kind == timestamp && length == 10:
			a.timestamp = options[2:length]
		case kind != padding:
			a.pure = false
		}
		options = options[length:]
	}
	return a, true
}
