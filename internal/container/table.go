package container

import "math/bits"

// Entry files its Owner in one Table at a time.
type Entry[T any] struct {
	key   uint64
	next  *Entry[T]
	Owner *T
}

// Key returns the key that the entry was last added under.
func (e *Entry[T]) Key() uint64 { return e.key }

// Table is a hash table for keys that are already salted hashes. Unlike a map,
// it never allocates while its keys merely turn over. The zero value is empty.
type Table[T any] struct {
	buckets []*Entry[T]
	count   int
	shift   uint8
}

// Len returns the number of elements.
func (t *Table[T]) Len() int { return t.count }

func (t *Table[T]) bucket(key uint64) **Entry[T] {
	const goldenRatio = 0x9e3779b97f4a7c15 // spreads keys that differ in only a few bits
	return &t.buckets[key*goldenRatio>>(t.shift&63)]
}

// Find returns the element with the key, or nil.
func (t *Table[T]) Find(key uint64) *T {
	if t.count == 0 {
		return nil
	}
	for e := *t.bucket(key); e != nil; e = e.next {
		if e.key == key {
			return e.Owner
		}
	}
	return nil
}

// Add files the entry's owner under a key that is not in the table.
func (t *Table[T]) Add(e *Entry[T], key uint64) {
	if t.count == len(t.buckets) {
		t.grow()
	}
	e.key = key
	t.link(e)
	t.count++
}

// Remove takes out an entry that is in the table.
func (t *Table[T]) Remove(e *Entry[T]) {
	at := t.bucket(e.key)
	for *at != e {
		at = &(*at).next
	}
	*at, e.next = e.next, nil
	t.count--
}

func (t *Table[T]) link(e *Entry[T]) {
	bucket := t.bucket(e.key)
	e.next, *bucket = *bucket, e
}

func (t *Table[T]) grow() {
	old := t.buckets
	t.buckets = make([]*Entry[T], max(2*len(old), 256))
	t.shift = uint8(64 - bits.TrailingZeros(uint(len(t.buckets))))
	for _, e := range old {
		for e != nil {
			next := e.next
			t.link(e)
			e = next
		}
	}
}
