package stats

import (
	"cmp"
	"hash/maphash"
	"net/netip"
	"slices"

	"sluice/internal/packet"
	"sluice/shaper"
)

// SeveralClasses is the class of a host whose traffic is in more than one.
const SeveralClasses shaper.ClassID = -1

// Talkers finds the hosts and flows that send the most, in a fixed space and a fixed time for each packet.
// The zero value is empty and ready.
type Talkers struct {
	hosts tally[HostKey, shaper.ClassID]
	flows tally[ClassFlow, Owner]
}

// HostKey is an address as a sender, or as a receiver.
type HostKey struct {
	Address netip.Addr
	Sender  bool
}

// ClassFlow is the part of a flow that falls into one class.
type ClassFlow struct {
	Src, Dst netip.AddrPort
	Proto    uint8
	Class    shaper.ClassID
}

// Owner is the local program behind a flow. It is no part of the flow's key,
// since packets that were queued before anyone watched have none.
type Owner struct {
	Known  bool
	UID    uint32
	Cgroup string
}

// FlowOf returns what [Talkers.Add] needs to know of a packet.
func FlowOf(p *shaper.Packet) (ClassFlow, Owner) {
	key, c := flowKeyOf(p), &p.Context
	return ClassFlow{key.Src, key.Dst, key.Proto, p.ClassID}, Owner{c.Has(packet.Owned), c.UID, c.Cgroup}
}

// Add counts some bytes of a flow, for the flow and for the host at each end.
func (t *Talkers) Add(flow ClassFlow, owner Owner, bytes int) {
	if !flow.Src.Addr().IsValid() {
		return
	}
	for _, key := range [...]HostKey{{flow.Src.Addr(), true}, {flow.Dst.Addr(), false}} {
		switch host := t.hosts.add(key, bytes); {
		case host == nil:
		case host.Bytes == int64(bytes):
			host.Detail = flow.Class
		case host.Detail != flow.Class:
			host.Detail = SeveralClasses
		}
	}
	if talker := t.flows.add(flow, bytes); talker != nil && owner.Known {
		talker.Detail = owner
	}
}

// Hosts returns at most so many, the busiest first, each with its class.
func (t *Talkers) Hosts(most int) []Talker[HostKey, shaper.ClassID] { return t.hosts.top(most) }

// Flows returns at most so many, the busiest first, each with its owner.
func (t *Talkers) Flows(most int) []Talker[ClassFlow, Owner] { return t.flows.top(most) }

// Talker is a host or a flow, and what it has sent.
type Talker[K comparable, D any] struct {
	Key    K
	Detail D
	Bytes  int64

	claim int64 // on its slot: its bytes, less those of the keys that it kept out
}

const tallySlots = 2048

// tally counts bytes by key. Each key may use two slots. When others hold both, it
// wears the weaker one's claim down, so a flood of small keys cannot dislodge a large one.
type tally[K comparable, D any] [tallySlots]Talker[K, D]

var tallySeed = maphash.MakeSeed()

// add returns the key's slot, or nil if it has none.
func (t *tally[K, D]) add(key K, bytes int) *Talker[K, D] {
	hash := maphash.Comparable(tallySeed, key)
	slot, other := &t[hash%tallySlots], &t[hash>>32%tallySlots]
	if slot.Key != key && (other.Key == key || other.claim < slot.claim) {
		slot = other
	}
	if slot.Key != key {
		if slot.claim -= int64(bytes); slot.claim >= 0 {
			return nil
		}
		*slot = Talker[K, D]{Key: key}
	}
	slot.Bytes += int64(bytes)
	slot.claim += int64(bytes)
	return slot
}

func (t *tally[K, D]) top(most int) (used []Talker[K, D]) {
	for i := range t {
		if t[i].Bytes > 0 {
			used = append(used, t[i])
		}
	}
	slices.SortFunc(used, func(a, b Talker[K, D]) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return used[:min(len(used), most)]
}
