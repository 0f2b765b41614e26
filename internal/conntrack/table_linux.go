package conntrack

import (
	"hash/maphash"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"sluice/internal/packet"
)

const (
	cacheSets, cacheWays = 1 << 13, 4

	// An answer is asked for again after this long, since a mark can change.
	answerLife = time.Second
	// The first packet of an arriving flow comes before its connection, so a miss is soon out of date.
	missLife = time.Millisecond

	// A flood of new flows gets 20,000 questions a second, in bursts of 1,000.
	questionGap   = 50 * time.Microsecond
	questionBurst = 1000 * questionGap
)

// tuple is a flow as it arrives from outside, which is how conntrack knows it whatever NAT has done.
type tuple struct {
	src, dst         [16]byte
	srcPort, dstPort uint16 // for an ICMP echo, its identifier and its type
	proto, version   uint8
}

// connection is what conntrack knows of a tuple.
type connection struct {
	inside     [16]byte
	insidePort uint16
	found      bool
	mark       uint32
}

type entry struct {
	tuple
	connection
	misses  uint8 // in a row
	expires time.Duration
}

// Table answers for one direction's packets. Only one goroutine may use it.
type Table struct {
	socket
	leaving   bool
	seed      maphash.Seed
	cache     [][cacheWays]entry
	paidUntil time.Duration
}

// Open connects to the conntrack of the calling thread's network namespace.
func Open(leaving bool) (*Table, error) {
	t := &Table{leaving: leaving, seed: maphash.MakeSeed()}
	if err := t.open(); err != nil {
		return nil, err
	}
	if _, err := t.ask(&tuple{version: 4, proto: unix.IPPROTO_UDP}); err != nil {
		_ = t.Close()
		return nil, err
	}
	t.cache = make([][cacheWays]entry, cacheSets)
	return t, nil
}

// Describe adds to c what conntrack knows of a frame. It does not allocate or wait.
func (t *Table) Describe(now time.Duration, frame []byte, framing packet.Framing, c *packet.Context) {
	var h packet.Header
	h.Parse(frame, framing, 0)
	key, ok := t.tupleOf(&h, frame)
	if !ok {
		return
	}
	e := t.entryFor(&key)
	if now >= e.expires && t.paidUntil <= now+questionBurst {
		t.paidUntil = max(t.paidUntil, now) + questionGap
		t.refresh(now, e)
	}
	if !e.found {
		return
	}
	inside := netip.AddrFrom16(e.inside)
	if key.version == 4 {
		inside = netip.AddrFrom4([4]byte(e.inside[:]))
	}
	c.Flags |= packet.Tracked
	c.Ctmark, c.Inside = e.mark, netip.AddrPortFrom(inside, e.insidePort)
}

func (t *Table) refresh(now time.Duration, e *entry) {
	e.connection, _ = t.ask(&e.tuple) // an error is a miss
	if e.found {
		e.misses, e.expires = 0, now+answerLife
		return
	}
	// The first misses are not believed at all, and later ones for longer and longer.
	const doubted, longest = 2, 12
	if e.misses = min(e.misses+1, longest); e.misses > doubted {
		e.expires = now + missLife<<(e.misses-doubted)
	}
}

// entryFor returns the key's entry, or makes one in place of the first to expire.
func (t *Table) entryFor(key *tuple) *entry {
	set := &t.cache[maphash.Comparable(t.seed, *key)%cacheSets]
	oldest := &set[0]
	for i := range set {
		e := &set[i]
		if e.tuple == *key {
			return e
		}
		if e.expires < oldest.expires {
			oldest = e
		}
	}
	*oldest = entry{tuple: *key}
	return oldest
}

// echoOpposites pairs the types of ICMP and ICMPv6 echoes.
var echoOpposites = map[uint8]uint8{8: 0, 0: 8, 128: 129, 129: 128}

func (t *Table) tupleOf(h *packet.Header, frame []byte) (key tuple, ok bool) {
	transport, addresses := h.Transport(frame), h.Addresses(frame)
	if transport == nil || h.Bypass {
		return key, false
	}
	key = tuple{srcPort: h.SrcPort, dstPort: h.DstPort, proto: h.Proto, version: h.Version}
	copy(key.src[:], addresses[:len(addresses)/2])
	copy(key.dst[:], addresses[len(addresses)/2:])
	if t.leaving {
		key.src, key.dst, key.srcPort, key.dstPort = key.dst, key.src, key.dstPort, key.srcPort
	}
	if !key.isICMP() {
		return key, true
	}
	const echoBytes, identifierAt = 8, 4
	if len(transport) < echoBytes {
		return key, false
	}
	kind := transport[0]
	opposite, isEcho := echoOpposites[kind]
	if t.leaving {
		kind = opposite
	}
	key.srcPort, key.dstPort = be.Uint16(transport[identifierAt:]), uint16(kind)
	return key, isEcho
}

func (k *tuple) isICMP() bool { return k.proto == unix.IPPROTO_ICMP || k.proto == unix.IPPROTO_ICMPV6 }
