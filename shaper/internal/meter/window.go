package meter

import (
	"time"

	"sluice/policy"
)

// A fixed window is a bucket that gets its tokens all at once, at each edge.
// Edges are kept in ticks since time zero, since b ÷ r is seldom a whole nanosecond.

// IsWindow reports whether tokens come back in lumps, and not evenly.
func (m *Meter) IsWindow() bool {
	return m.kind == policy.FixedWindow || m.kind == policy.SlidingWindow
}

// wholeWindows rounds down to a multiple of the burst.
func (m *Meter) wholeWindows(span ticks) ticks {
	b := &m.committed
	tokens, partOfToken := span.divide(b.perToken)
	_, tokensIntoWindow := tokens.divide(b.tokens)
	return span.minus(product(tokensIntoWindow, b.perToken)).minus(ticks{low: partOfToken})
}

func (m *Meter) turnWindow(l *Level) {
	if since := m.committed.accrual(l.At).minus(l.second); !m.committed.capacity.exceeds(since) {
		passed := m.wholeWindows(since)
		l.spent, l.second = l.spent.minus(passed), l.second.plus(passed)
	}
}

// A sliding window gets back what each packet paid, one window after it did.

// admission is a cost that counts against a sliding window for one window from a time.
type admission struct {
	at   time.Duration
	cost int64
	next *admission
}

// Log is a window's log, or the spare entries that all windows share.
// It is a ring, in which the oldest follows the newest, since every address has one.
type Log struct{ newest *admission }

func (a *Log) oldest() *admission {
	if a.newest == nil {
		return nil
	}
	return a.newest.next
}

func (a *Log) push(entry *admission) {
	entry.next = entry
	a.takeAll(&Log{entry})
}

func (a *Log) pop() *admission {
	entry := a.newest.next
	if a.newest.next = entry.next; entry == a.newest {
		a.newest = nil
	}
	return entry
}

func (a *Log) takeAll(from *Log) {
	if from.newest == nil {
		return
	}
	if a.newest != nil {
		a.newest.next, from.newest.next = from.newest.next, a.newest.next
	}
	a.newest, from.newest = from.newest, nil
}

func (m *Meter) measureWindow() {
	if m.kind == policy.SlidingWindow {
		m.window = m.committed.capacity.accruedAt(0, m.committed.perNanosecond)
	}
}

func (m *Meter) expiry(entry *admission) time.Duration {
	return entry.at + min(m.window, never-entry.at)
}

func (m *Meter) admit(l *Level, cost int64, spare *Log) {
	if cost == 0 {
		return
	}
	b, at := &m.committed, l.At
	l.spent = l.spent.plus(b.price(cost))
	if uint64(cost) > b.tokens {
		// A cost over the burst stays longer, so that the rate still holds.
		at = max(b.price(cost).accruedAt(at, b.perNanosecond)-m.window, at)
	}
	if newest := l.log.newest; newest != nil && newest.at == at {
		newest.cost += cost
		return
	}
	if spare.newest == nil {
		spare.push(new(admission))
	}
	entry := spare.pop()
	entry.at, entry.cost = at, cost
	l.log.push(entry)
}

func (m *Meter) slideWindow(l *Level, spare *Log) {
	for l.log.newest != nil && m.expiry(l.log.oldest()) <= l.At {
		entry := l.log.pop()
		l.spent = l.spent.minus(m.committed.price(entry.cost))
		spare.push(entry)
	}
}
