package fastpath

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"
)

// MaxBuckets is the most that one packet can pay in the kernel.
const MaxBuckets = 8

const (
	firstBucket   = 1
	costsPerEntry = 8
)

// Entry is union table_entry: the head, a bucket, the costs of some lengths or a flow.
type Entry [8]uint64

type head struct {
	origin, salt                        uint64
	fields, countsFlows                 uint32
	mtu, firstCost, firstFlow, lastPair uint32
}

type flow struct {
	key     uint64
	expires Ticks
	bytes   uint64
	verdict FlowVerdict
	order   uint32 // in which it was filed; the kernel sees only padding here
}

// FlowVerdict is what the kernel caches for a flow: the class that counts a packet, and the buckets that it pays.
type FlowVerdict struct {
	class   uint32
	buckets [MaxBuckets]uint32
}

// VerdictFor returns a verdict with no buckets yet, for the class at an index of the policy.
func VerdictFor(class int) FlowVerdict { return FlowVerdict{class: uint32(firstBucket + class)} }

// Set names the nth bucket to pay.
func (v *FlowVerdict) Set(n, bucket int) { v.buckets[n] = uint32(firstBucket + bucket) }

// Table is one policy's part of the shared memory. Only one goroutine may use it at a time.
type Table struct {
	*Layout
	head    *head
	buckets []Bucket
	flows   []flow
	filed   uint32
	evicted atomic.Uint32 // verdicts, since IsCrowded
	full    atomic.Bool   // the last address has its bucket
	boot    time.Time
	mapping any // keeps the memory there
}

// NewTable clears the entries and lays a table out in them. They must last while
// mapping is reachable. The kernel's clock counts from boot.
func NewTable(layout *Layout, entries []Entry, mapping any, boot time.Time) *Table {
	clear(entries)
	t := &Table{
		Layout: layout, boot: boot, mapping: mapping, head: &entriesAs[head](entries)[0],
		buckets: entriesAs[Bucket](entries[firstBucket:layout.firstCost()]),
		flows:   entriesAs[flow](entries[layout.firstFlow():][:layout.flows()]),
	}
	*t.head = head{
		fields: uint32(layout.Fields), mtu: uint32(layout.MTU),
		firstCost: uint32(layout.firstCost()), firstFlow: uint32(layout.firstFlow()), lastPair: uint32(len(t.flows)/2 - 1),
	}
	costs := entries[layout.firstCost():layout.firstFlow()]
	for length := range layout.MTU + 1 {
		entriesAs[uint32](costs[length/costsPerEntry:])[length%costsPerEntry] = uint32(layout.Cost(length))
	}
	t.Forget()
	return t
}

func entriesAs[T any](entries []Entry) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(&entries[0])), uintptr(len(entries))*unsafe.Sizeof(Entry{})/unsafe.Sizeof(*new(T)))
}

// SetOrigin says when the engine's time was zero.
func (t *Table) SetOrigin(origin time.Time) {
	atomic.StoreUint64(&t.head.origin, uint64(origin.Sub(t.boot)))
}

// Bucket returns that of a class, by its index in the policy, or one of those that follow.
func (t *Table) Bucket(index int) *Bucket { return &t.buckets[index] }

// Forget voids every verdict at once. It returns the key that packets have from now on if there are no Fields.
func (t *Table) Forget() (onlyKey uint64) {
	salt := rand.Uint64() //nolint:gosec // the global source is ChaCha8, seeded by the system
	atomic.StoreUint64(&t.head.salt, salt)
	return salt
}

func (t *Table) pairFor(key uint64) int { return 2 * int(uint32(key>>32)&t.head.lastPair) }

// Find returns where a key's verdict is among the Flows, or -1.
func (t *Table) Find(key uint64) int {
	for i, end := t.pairFor(key), t.pairFor(key)+2; i < end; i++ {
		if t.flows[i].key == key {
			return i
		}
	}
	return -1
}

// File records a verdict, in place of the older of the two that may be where it belongs.
func (t *Table) File(now time.Duration, key uint64, verdict *FlowVerdict) {
	index := t.Find(key)
	if index < 0 {
		if index = t.pairFor(key); int32(t.flows[index+1].order-t.flows[index].order) < 0 {
			index++
		}
		if t.flows[index].key != 0 {
			t.evicted.Add(1)
		}
	}
	if t.HasEach && slices.Contains(verdict.buckets[:], uint32(firstBucket+len(t.buckets)-1)) {
		t.full.Store(true)
	}
	f, expires := &t.flows[index], closed
	if t.ByConnection {
		expires = TicksOf(now + ConnectionLife)
	}
	t.filed++
	if f.order = t.filed; f.expires != expires {
		atomic.StoreUint64((*uint64)(&f.expires), uint64(expires))
	}
	if f.key != key || f.verdict != *verdict {
		// The kernel reads the key both before and after the verdict.
		atomic.SwapUint64(&f.key, 0)
		f.verdict = *verdict
		atomic.StoreUint64(&f.key, key)
	}
}

// IsCrowded reports whether a table with Halvings has lacked room since the last call, a second ago. Any goroutine may call it.
func (t *Table) IsCrowded() bool {
	return t.Halvings > 0 && (int(t.evicted.Swap(0)) > len(t.flows)/4 || t.full.Load())
}

// HasCounts reports whether Collect would report anything. Any goroutine may call it.
func (t *Table) HasCounts() bool {
	defer runtime.KeepAlive(t)
	for class := range t.Classes {
		if atomic.LoadUint64(&t.buckets[class].packets) != 0 {
			return true
		}
	}
	return false
}

// Collect reports what each class has passed since the last call. Packets count as their segments, and bytes are costs.
func (t *Table) Collect(report func(class int, packets, bytes int64)) {
	for class := range t.Classes {
		b := &t.buckets[class]
		if packets, bytes := TakeCount(&b.packets), TakeCount(&b.bytes); packets|bytes != 0 {
			report(class, packets, bytes)
		}
	}
	runtime.KeepAlive(t)
}

// TakeCount empties a counter that the kernel adds to. It looks first, since most are idle and a swap is slow.
func TakeCount(count *uint64) int64 {
	if atomic.LoadUint64(count) == 0 {
		return 0
	}
	return int64(atomic.SwapUint64(count, 0))
}

// CountFlows says whether each flow is to have a key of its own, and its bytes counted.
// Verdicts stay true in both cases, since keys are still made of all that the policy reads.
func (t *Table) CountFlows(on bool) {
	fields, counts := t.Fields, uint32(0)
	if on {
		fields, counts = fields|Tuple, 1
	}
	atomic.StoreUint32(&t.head.fields, uint32(fields))
	atomic.StoreUint32(&t.head.countsFlows, counts)
}

// CountsFlows returns what CountFlows has set.
func (t *Table) CountsFlows() bool { return t.head.countsFlows != 0 }

// Flows returns how many verdicts the table can hold.
func (t *Table) Flows() int { return len(t.flows) }

// TakeFlowBytes returns what has passed under the verdicts at one place since the last call.
func (t *Table) TakeFlowBytes(index int) int64 { return TakeCount(&t.flows[index].bytes) }
