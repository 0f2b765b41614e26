package queue

import (
	"math/rand/v2"

	"sluice/internal/container"
)

const (
	// rememberedFlows is how many idle flows keep what CoDel learned about them.
	rememberedFlows = 1024
	// maxLingering bounds the emptied flows that wait for their turn, which a flood of new flows could put off for ever.
	maxLingering = 4096
)

// Flows is the table of flows and hosts that any number of fair queues share, so
// that a queue costs memory only while packets wait in it. Each flow has an entry
// of its own: none shares a queue with another by chance. The zero value is ready.
type Flows struct {
	flows      container.Table[flow]
	hosts      container.Table[host]
	idle       container.List[flow] // oldest first
	idleCount  int
	lingering  int // flows that are empty but still have a turn
	spareHosts container.List[host]
	dice       rand.PCG // always the same sequence, so that a replay repeats
}

// share is what flows and hosts have in common: credit for their turn, and a
// backlog by which the largest is found.
type share struct {
	creditBytes  int64
	backlogBytes int64
	// rankedBytes is the key in a heap. It is raised as the backlog grows but
	// lowered only when the largest is needed, so most packets touch no heap.
	rankedBytes int64
}

type flow struct {
	share
	items container.List[Item]
	host  *host // nil while idle
	turn  container.Link[flow]
	line  *container.List[flow] // the list that turn is in
	rank  container.Slot[flow]
	entry container.Entry[flow]
	codel codel
	blue  blue
}

type host struct {
	share
	round  container.List[flow] // its flows that are not sparse
	ranked container.Heap[flow] // all its flows, largest first
	turn   container.Link[host]
	rank   container.Slot[host]
	entry  container.Entry[host]
}

func (f *flow) join(line *container.List[flow]) {
	if f.line != nil {
		f.line.Remove(&f.turn)
	}
	f.line = line
	line.PushBack(&f.turn)
}

// newFlow returns an idle flow that is filed under the key.
func (t *Flows) newFlow(key uint64) *flow {
	var f *flow
	if t.idleCount >= rememberedFlows {
		f = t.idle.Front()
		t.flows.Remove(&f.entry)
		f.codel, f.blue = codel{}, blue{}
	} else {
		f = new(flow)
		f.turn.Owner, f.rank.Owner, f.entry.Owner = f, f, f
		t.idleCount++
	}
	t.flows.Add(&f.entry, key)
	return f
}

func (t *Flows) newHost(key uint64) *host {
	h := t.spareHosts.Back()
	if h != nil {
		t.spareHosts.Remove(&h.turn)
	} else {
		h = new(host)
		h.turn.Owner, h.rank.Owner, h.entry.Owner = h, h, h
	}
	t.hosts.Add(&h.entry, key)
	return h
}

func (t *Flows) releaseHost(h *host) {
	t.hosts.Remove(&h.entry)
	t.spareHosts.PushBack(&h.turn)
}
