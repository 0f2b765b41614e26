package ingest

import (
	"hash/maphash"
	"time"

	"sluice/internal/offline/ingest/internal/dissect"
	"sluice/internal/offline/pcap"
)

const (
	longestCrossing = 5 * time.Second  // from a packet's first sighting to its last, through a bloated queue
	stackCrossing   = time.Millisecond // from a bridge's port to the bridge
	mostRemembered  = 1 << 16          // packets, and also flows and hops
	mostLookAlikes  = 256              // compared with one packet
	mostSegments    = 512              // of one super-packet
	mostStacked     = 4                // interfaces, as a port, a bond, a bridge and a VLAN are
)

// copyFinder makes a packet count once in a capture of several interfaces.
//
// A packet passes each hop once. So a frame is a copy if a recent packet looks like it and has not yet been
// seen at its hop, and a retransmission, which comes by the same hop as the original, is not.
type copyFinder struct {
	view  View
	hop   hop // of the frame being read
	found int64

	packets    []remembered     // a ring
	count      int64            // that were ever put there
	newest     map[uint64]int64 // by key, the number of a packet
	stacks     map[uint32]*stack
	translated map[uint64]struct{} // flows as they are on the side of NAT that has no local address
}

// hop is an interface and a direction.
type hop struct {
	id       uint32 // 0 if the capture has only one
	outgoing bool
	unnamed  bool // it may stand for several interfaces, one on top of another
}

// stack counts the packets that an unnamed hop saw at least once, twice and so on.
type stack [mostStacked]int64

type remembered struct {
	fingerprint
	at       time.Duration
	previous int64 // the number of the last packet with this key, or 0
	hops     [2 * mostStacked]uint32
	outgoing bool
	local    bool
}

// locate must see each frame before a tunnel's headers are stripped.
func (c *copyFinder) locate(p *pcap.Packet) {
	if c.hop = (hop{}); p.Link == pcap.LinkEthernet && p.Interface == nil || len(c.view.Interfaces) == 1 {
		return
	}
	kind, place := dissect.Hop(p.Link, p.Data)
	if _, name, named := dissect.Device(p.Link, p.Data); named && place == nil {
		place = name
	}
	var number uint32
	if p.Interface != nil && p.Interface.HasSiblings {
		number = p.Interface.Number
	} else if place == nil {
		return
	}
	id := maphash.Bytes(fingerprintSeed, place) + uint64(number)<<9 + uint64(kind)<<1
	c.hop = hop{id: uint32(id) | 1, outgoing: kind == dissect.Outgoing, unnamed: p.Link == pcap.LinkCooked}
}

// leavesOut reports whether a frame is a copy.
func (c *copyFinder) leavesOut(a *Arrival) bool {
	if c.hop.id == 0 {
		return false
	}
	if c.newest == nil {
		c.newest, c.stacks, c.translated = map[uint64]int64{}, map[uint32]*stack{}, map[uint64]struct{}{}
	}
	seen := remembered{fingerprint: fingerprintOf(a), at: a.At, outgoing: c.hop.outgoing}
	seen.local = c.view.isLocal(a.Header.Src(a.Frame())) || c.view.isLocal(a.Header.Dst(a.Frame()))
	if _, hidden := c.translated[seen.flow()]; hidden || c.isPartOfCopy(&seen) || c.recognise(&seen) {
		c.found++
		return true
	}
	c.pass(&seen)
	c.remember(seen)
	return false
}

func (c *copyFinder) recognise(seen *remembered) bool {
	number := c.newest[seen.key()]
	for range mostLookAlikes {
		first := c.recent(number, seen.at)
		if first == nil {
			break
		}
		if number = first.previous; !first.couldBecome(seen) || !c.mayPass(first, seen) {
			continue
		}
		if first.local != seen.local {
			c.hide(first, seen)
		}
		c.passInParts(first, seen)
		return true
	}
	return false
}

// recent returns the packet of this number, or nil if it is too old to be still on its way.
func (c *copyFinder) recent(number int64, now time.Duration) *remembered {
	if number <= max(c.count-mostRemembered, 0) {
		return nil
	}
	if r := &c.packets[(number-1)%mostRemembered]; now-r.at <= longestCrossing {
		return r
	}
	return nil
}

// passInParts is pass for a packet that may go on as fragments or segments. If the frame is the first of those, it awaits the others.
func (c *copyFinder) passInParts(original, seen *remembered) {
	rest := *original
	c.pass(original)
	switch size := seen.tcpBytes; {
	case seen.datagram != 0 && original.datagram == 0:
		c.remember(remembered{fingerprint: fingerprint{content: seen.datagram}, at: seen.at})
	case size > 0 && size < original.tcpBytes && original.tcpBytes/size < mostSegments:
		original.tcpBytes, rest.anyID = size, true
		for left := rest.tcpBytes - size; left > 0; left -= size {
			rest.seq, rest.tcpBytes = rest.seq+uint32(size), min(left, size)
			c.remember(rest)
		}
	}
}

// isPartOfCopy reports whether a frame is a later fragment of a packet that has counted whole.
func (c *copyFinder) isPartOfCopy(seen *remembered) bool {
	return seen.datagram != 0 && c.recent(c.newest[seen.datagram], seen.at) != nil
}

// couldBecome reports whether a bridge or a router could make the other of this packet, given that their keys are equal.
func (r *remembered) couldBecome(other *remembered) bool {
	switch routed := r.ttl != other.ttl || r.outgoing != other.outgoing; {
	case r.id != other.id && !r.anyID, r.length != other.length && r.length != 0 && other.length != 0:
		return false
	case r.src == other.src && r.dst == other.dst:
		return true
	case r.src == other.src || r.dst == other.dst:
		return routed
	}
	return r.id != 0 && r.ttl-1 == other.ttl && r.flow() != other.flow() && r.tcpBytes == other.tcpBytes // hairpin NAT changes both ends
}

// mayPass reports whether a packet can still be seen at the present hop.
//
// Cooked v1 names no interface, so a bridge and its port look like one hop that sees each packet twice.
// A repeat there is a copy if its IPv4 id says so, or if the hop repeats most packets that no sender would.
func (c *copyFinder) mayPass(first, seen *remembered) bool {
	times := first.timesAt(c.hop.id)
	movedOn := times > 0 && first.hops[len(first.hops)-first.timesAt(0)-1] != c.hop.id
	if times == 0 || !c.hop.unnamed || times >= mostStacked || movedOn {
		return times == 0
	}
	counts := c.stack()
	repeats := counts[times]
	if first.unique && seen.at-first.at < stackCrossing {
		if repeats++; first.id != 0 {
			return true
		}
	}
	const share = 4 // not a half, since a queue may lie between the two
	return share*repeats > counts[0]
}

func (r *remembered) timesAt(id uint32) (times int) {
	for _, passed := range r.hops {
		if passed == id {
			times++
		}
	}
	return times
}

// pass notes that a packet was seen at the present hop. One that is flooded to many ports keeps the first few.
func (c *copyFinder) pass(r *remembered) {
	if c.hop.unnamed && r.unique {
		c.stack()[r.timesAt(c.hop.id)]++
	}
	if free := r.timesAt(0); free > 0 {
		r.hops[len(r.hops)-free] = c.hop.id
	}
}

func (c *copyFinder) stack() *stack {
	if c.stacks[c.hop.id] == nil {
		makeRoom(c.stacks)
		c.stacks[c.hop.id] = new(stack)
	}
	return c.stacks[c.hop.id]
}

// hide leaves out the rest of a flow, both ways, where NAT has hidden its local address. So the
// copies that count have the address that the policy knows, even if they are not the first.
func (c *copyFinder) hide(one, other *remembered) {
	if one.local {
		one = other
	}
	makeRoom(c.translated)
	c.translated[one.flow()] = struct{}{}
}

// makeRoom forgets all that a full table knows, which the next few packets teach again.
func makeRoom[K comparable, V any](table map[K]V) {
	if len(table) == mostRemembered {
		clear(table)
	}
}

func (c *copyFinder) remember(r remembered) {
	if len(c.packets) < mostRemembered {
		c.packets = append(c.packets, remembered{})
	}
	slot := &c.packets[c.count%mostRemembered]
	if c.count++; c.newest[slot.key()] == c.count-mostRemembered {
		delete(c.newest, slot.key())
	}
	r.previous = c.newest[r.key()]
	*slot, c.newest[r.key()] = r, c.count
}
