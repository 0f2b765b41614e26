package controllers

import (
	"maps"
	"slices"
	"sync"
	"time"

	"sluice/internal/daemon/datapath"
	"sluice/internal/nudge"
)

// idleQuotas polls, with one timer for the process, all the interfaces whose quotas see no traffic.
type idleQuotas struct {
	mu      sync.Mutex
	watched map[*Controllers]bool // nil while there is no goroutine
}

var idle idleQuotas

// watch wakes an interface's controllers, once, when they have something to count.
func (q *idleQuotas) watch(c *Controllers) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.watched == nil {
		q.watched = map[*Controllers]bool{}
		go q.run()
	}
	q.watched[c] = true
}

func (q *idleQuotas) run() {
	for more := true; more; {
		time.Sleep(usageInterval)
		q.mu.Lock()
		if maps.DeleteFunc(q.watched, func(c *Controllers, _ bool) bool { return c.wakeIfUsed() }); len(q.watched) == 0 {
			q.watched, more = nil, false
		}
		q.mu.Unlock()
	}
}

// wakeIfUsed reports whether the controllers need no more watching. It waits for none that are busy, and wakes them instead.
func (c *Controllers) wakeIfUsed() bool {
	if !c.isStopped() && c.mu.TryLock() {
		defer c.mu.Unlock()
		if !slices.ContainsFunc(c.directions, func(d *direction) bool { return c.set.HasQuotas(d.Name) && d.SeemsActive(datapath.Quotas) }) {
			return false
		}
	}
	nudge.Send(c.wake)
	return true
}
