package shaper

import (
	"time"

	"sluice/policy"
)

// A fixed window is a bucket that gets its tokens all at once, at each edge.
// Edges are kept in ticks since time zero, since b ÷ r is seldom a whole nanosecond.

func (m *meter) isWindow() bool {
	return m.kind == policy.FixedWindow || m.kind == policy.SlidingWindow
}

// wholeWindows rounds down to a multiple of the burst.
func (m *meter) wholeWindows(span ticks) ticks {
	b := &m.committed
	tokens, partOfToken := span.divide(b.perToken)
	_, tokensIntoWindow := tokens.divide(b.tokens)
	return span.minus(product(tokensIntoWindow, b.perToken)).minus(ticks{low: partOfToken})
}

func (m *meter) turnWindow(l *level) {
	if since := m.committed.accrual(l.at).minus(l.second); !m.committed.capacity.exceeds(since) {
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

// admissions is a window's log, or the spare entries that all windows share.
// It is a ring, in which the oldest follows the newest, since every address has one.
type admissions struct{ newest *admission }

func (a *admissions) oldest() *admission {
	if a.newest == nil {
		return nil
	}
	return a.newest.next
}

func (a *admissions) push(entry *admission) {
	entry.next = entry
	a.takeAll(&admissions{entry})
}

func (a *admissions) pop() *admission {
	entry := a.newest.next
	if a.newest.next = entry.next; entry == a.newest {
		a.newest = nil
	}
	return entry
}

func (a *admissions) takeAll(from *admissions) {
	if from.newest == nil {
		return
	}
	if a.newest != nil {
		a.newest.next, from.newest.next = from.newest.next, a.newest.next
	}
	a.newest, from.newest = from.newest, nil
}

func (m *meter) measureWindow() {
	if m.kind == policy.SlidingWindow {
		m.window = m.committed.capacity.accruedAt(0, m.committed.perNanosecond)
	}
}

func (m *meter) expiry(entry *admission) time.Duration {
	return entry.at + min(m.window, Never-entry.at)
}

func (m *meter) admit(l *level, cost int64, spare *admissions) {
	if cost == 0 {
		return
	}
	b, at := &m.committed, l.at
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

func (m *meter) slideWindow(l *level, spare *admissions) {
	for l.log.newest != nil && m.expiry(l.log.oldest()) <= l.at {
		entry := l.log.pop()
		l.spent = l.spent.minus(m.committed.price(entry.cost))
		spare.push(entry)
	}
}
