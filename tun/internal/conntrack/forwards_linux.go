package conntrack

import (
	"hash/maphash"
	"time"

	"sluice/internal/packet"
)

// The packet that opens a connection from outside meets us before conntrack has seen it, and a sender can make
// every packet such a one. So it is taken to go where the last one for that port went.

const (
	forwardSlots = 1 << 12
	// forwardLife bounds how long a changed rule goes unnoticed while its packets are dropped.
	forwardLife = 10 * time.Second
	// Once so many new ports of an address have led to one host, within forwardLife of each other, all are taken to.
	portsOfOneToOneNAT = 8
	// Short packets for an address's other ports still go by the address itself, so that a scan cannot hide the router's
	// own services: all for a port below firstHighPort, and otherwise one in trialGap.
	longestTrialBytes = 128
	firstHighPort     = 1024
	trialGap          = 100 * time.Millisecond
	// mostUnconfirmed packets that have been sent wait to be asked about.
	mostUnconfirmed = 256
)

// destination is a port of an outside address, or with no protocol the whole address.
type destination struct {
	address        [16]byte
	port           uint16
	proto, version uint8
}

type forward struct {
	destination
	connection // not found if the firewall has dropped the packet
	ports      int
	expires    time.Duration
}

func (k *tuple) destination() destination { return destination{k.dst, k.dstPort, k.proto, k.version} }

func (k *tuple) anyPort() destination { return destination{address: k.dst, version: k.version} }

// Sent is for an arriving frame that Describe found to be Opening, once it has gone on. Any goroutine may call it.
func (t *Table) Sent(frame []byte, framing packet.Framing) {
	var h packet.Header
	h.Parse(frame, framing, 0)
	if key, ok := tupleOf(h, frame, false); ok {
		select {
		case t.unconfirmed <- key:
		default:
		}
	}
}

// presume returns the connection that a tuple is likely to get.
func (t *Table) presume(now time.Duration, key *tuple, isShort bool) connection {
	for len(t.unconfirmed) > 0 {
		t.confirm(now, <-t.unconfirmed)
	}
	if f := t.forwardFor(now, key.destination()); f.expires > now {
		return f.connection
	}
	f := t.forwardFor(now, key.anyPort())
	switch {
	case f.ports < portsOfOneToOneNAT || isShort && key.dstPort < firstHighPort: // as is every type of ICMP
	case isShort && now >= t.nextTrial:
		t.nextTrial = now + trialGap
	default:
		return connection{inside: f.inside, insidePort: key.dstPort, found: true, mark: f.mark}
	}
	return connection{}
}

func (t *Table) confirm(now time.Duration, key tuple) {
	c, _ := t.ask(&key) // an error is a miss
	port := t.forwardFor(now, key.destination())
	isNew := port.expires <= now
	// A connection that has ended already says less than the last one did.
	if c.found || isNew {
		port.connection, port.expires = c, now+forwardLife
	}
	if !isNew || !c.found || c.inside == key.dst {
		return
	}
	anyPort := t.forwardFor(now, key.anyPort())
	if anyPort.inside != c.inside {
		anyPort.ports = 0
	}
	anyPort.connection, anyPort.ports, anyPort.expires = c, anyPort.ports+1, now+forwardLife
}

// forwardFor returns the destination's entry, or an empty one. A scan of closed ports evicts none that leads somewhere.
func (t *Table) forwardFor(now time.Duration, to destination) *forward {
	set := &t.forwards[maphash.Comparable(t.seed, to)%uint64(len(t.forwards))]
	worth := func(f *forward) time.Duration {
		if f.found && f.expires > now {
			return f.expires + forwardLife*time.Duration(1+f.ports)
		}
		return f.expires
	}
	least := &set[0]
	for i := range set {
		if f := &set[i]; f.destination == to && f.expires > now {
			return f
		} else if worth(f) < worth(least) {
			least = f
		}
	}
	*least = forward{destination: to}
	return least
}
