package queue

import "sluice/internal/container"

// FIFO is a queue that never reorders. The zero value is empty.
type FIFO struct {
	backlog
	items container.List[Item]
}

// Push adds an item, which is the queue's until all of it has been removed.
func (q *FIFO) Push(item *Item) { q.add(item, &q.items) }

// Head returns the item that leaves next, or nil.
func (q *FIFO) Head() *Item { return q.items.Front() }

// All yields the waiting items, which must stay as they are meanwhile.
func (q *FIFO) All(yield func(*Item) bool) { q.items.All(yield) }

// Remove takes out part of any waiting item. If that is less than its Load, the
// rest keeps its place; otherwise the item is the caller's again.
func (q *FIFO) Remove(item *Item, part Load) { q.take(item, part, &q.items) }
