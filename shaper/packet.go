package shaper

import (
	"time"

	"sluice/internal/packet"
	"sluice/policy"
	"sluice/queue"
)

// Framing says what comes before the IP header in a packet's data.
type Framing = packet.Framing

// The usual kinds of framing. Ethernet may go on with VLAN tags, PPPoE or MPLS labels.
const (
	BareIP   = packet.IP
	Ethernet = packet.Ethernet

	// A device with offloads puts a 10-byte virtio header before each frame, which may then be a super-packet.
	VirtioIP       = packet.VirtioIP
	VirtioEthernet = packet.VirtioEthernet
)

// Context is what the kernel knew about a packet, as package tun gives it. The zero value knows nothing.
type Context = packet.Context

// Packet is a frame on its way through a [Shaper]. Get one from [Shaper.NewPacket],
// or make your own.
type Packet struct {
	// The caller sets these before Offer. The shaper may change the bytes of Data.
	Context    Context // every piece of a super-packet has it
	Data       []byte
	WireLength int    // a captured frame's length before it was cut short; zero for a live one
	ID         uint64 // the caller's; every piece has this too
	Framing    Framing

	// The shaper has set these when Next returns the packet.
	Colour    policy.Colour
	Verdict   Verdict
	Reason    Reason  // why it was dropped
	Congested bool    // it left with ECN's "congestion experienced" set, instead of being dropped
	ClassID   ClassID // Root if bypassed
	Cost      int     // in bytes, with overhead
	Segments  int     // how many packets it is on the wire: 1, but for a super-packet
	Arrival   time.Duration
	Departure time.Duration // or when it was dropped
	LinkDelay time.Duration // the part of the time between them that a link added, and no queue

	class       int // its index in the policy in force; 0 if bypassed
	item        queue.Item
	header      packet.Header
	segmentCost int64   // of each segment but the last
	next        *Packet // in a packetList, or among the spare
	buffer      []byte  // all of the pooled memory that Data lies in
	sizeClass   uint8
	owner       owner
}

// Verdict is what became of a packet.
type Verdict uint8

// The verdicts.
const (
	Sent     Verdict = iota
	Marked           // sent with its DSCP set by a meter
	Dropped          // not to be sent
	Bypassed         // sent at once and free, because it is not IP or is neighbour discovery
)

func (v Verdict) String() string { return [...]string{"sent", "marked", "dropped", "bypassed"}[v] }

// Reason is why a packet was dropped.
type Reason uint8

// The reasons.
const (
	NotDropped   Reason = iota
	OutOfProfile        // a meter refused it
	QueueFull           // there was no room
	Evicted             // it was marked, and gave way to a packet that was not
	AQM                 // its flow kept a standing queue
	Loss                // a link lost it
	RedundantAck        // a later ACK of its flow says more
	OverQuota           // its class or its address has used up a quota
	Blocked             // the rate of its class is "drop"

	// ReasonCount is one more than the last reason, to size an array by.
	ReasonCount = iota
)

func (r Reason) String() string {
	return [...]string{"", "profile", "full", "evicted", "aqm", "loss", "ack", "quota", "blocked"}[r]
}

func packetOf(item *queue.Item) *Packet { return item.Packet.(*Packet) }

// packetList is packets that are in no queue, oldest first.
type packetList struct{ first, last *Packet }

func (l *packetList) push(p *Packet) {
	p.next, p.owner = nil, ownedByShaper
	if l.first == nil {
		l.first = p
	} else {
		l.last.next = p
	}
	l.last = p
}

func (l *packetList) pop() *Packet {
	p := l.first
	l.first = p.next
	return p
}
