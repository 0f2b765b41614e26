package budget

import (
	"context"
	"maps"
	"slices"
	"time"
)

// measureTimeout is how long a round waits for limiters to tell their usage. One that is later keeps its last demand.
const measureTimeout = 50 * time.Millisecond

// keepRenewing runs a round at each interval, and one for new members as soon as they join.
func (c *Client) keepRenewing(ctx context.Context) {
	defer close(c.stopped)
	defer c.server.close()
	var tick <-chan time.Time // nil while there is nothing to renew
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-tick:
			c.renew(c.measure())
		case <-c.joined:
			c.renew(c.newEntries())
		}
		if c.isIdle() {
			tick = nil
		} else if tick == nil {
			tick = time.Tick(renewInterval)
		}
	}
	if c.server.client != nil {
		c.renew(nil)
	}
}

func (c *Client) isIdle() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.entries)+len(c.resignations) == 0
}

func (c *Client) newEntries() (entries []*entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.entries {
		if e.isNew() {
			entries = append(entries, e)
		}
	}
	return entries
}

// measure asks all limiters at once, so that one which hangs costs no lease. It returns every entry.
func (c *Client) measure() []*entry {
	c.mu.Lock()
	entries := slices.Collect(maps.Values(c.entries))
	asked, done := 0, make(chan struct{}, len(entries))
	for _, e := range entries {
		if e.measuring {
			continue
		}
		e.measuring, asked = true, asked+1
		go func() {
			taken, heldBack := e.limiter.CollectUsage()
			c.mu.Lock()
			defer c.mu.Unlock()
			e.measure(c.now(), taken, heldBack)
			e.measuring = false
			done <- struct{}{}
		}()
	}
	c.mu.Unlock()

	timeout := time.After(measureTimeout)
	for range asked {
		select {
		case <-done:
		case <-timeout:
			return entries
		}
	}
	return entries
}

// renew sends the entries' renewals after any resignations, and gives each limiter its share.
func (c *Client) renew(entries []*entry) {
	c.mu.Lock()
	entries = slices.DeleteFunc(entries, c.hasLeft)
	requests, resigned := c.resignations, len(c.resignations)
	c.resignations = nil // one that is lost ends with its lease
	for _, e := range entries {
		requests = append(requests, e.renewal())
	}
	c.mu.Unlock()
	if len(requests) == 0 {
		return
	}

	sent := c.now()
	answers := c.server.exchange(requests)[resigned:]

	c.mu.Lock()
	for i, e := range entries {
		if c.hasLeft(e) {
			continue
		}
		if err := answers[i].err; err != nil {
			e.failed(c.now(), err)
		} else {
			e.renewed(sent, answers[i].lease)
		}
		if err := e.apply(); err != nil {
			e.lastError = err
		}
	}
	lines := c.logged.update(c.entries)
	c.mu.Unlock()
	for _, line := range lines {
		c.log.Log(context.Background(), line.level, line.message, line.attributes...)
	}
}

func (c *Client) hasLeft(e *entry) bool { return c.entries[e.limiter] != e }
