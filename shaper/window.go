package shaper

import "time"

// A fixed window is a bucket that gets its tokens all at once, at each edge.
// Edges are kept in ticks since time zero, since b ÷ r is seldom a whole nanosecond.

func (m *meter) windowStart(now time.Duration) ticks {
	b := &m.committed
	position := b.accrual(now)
	tokens, partOfToken := position.divide(b.perToken)
	_, tokensIntoWindow := tokens.divide(b.tokens)
	return position.minus(product(tokensIntoWindow, b.perToken)).minus(ticks{low: partOfToken})
}

func (m *meter) turnWindow(l *level) {
	if end := l.second.plus(m.committed.capacity); !end.exceeds(m.committed.accrual(l.at)) {
		start := m.windowStart(l.at)
		l.spent, l.second = l.spent.minus(start.minus(l.second)), start
	}
}

// A sliding window gets back what each packet paid, one window after it did.

// admission is a cost that counts against a sliding window until its expiry.
type admission struct {
	expiry time.Duration
	cost   int64
	next   *admission
}

// admissions is a window's log, or the spare entries that all windows share.
type admissions struct{ oldest, newest *admission }

func (a *admissions) push(entry *admission) {
	entry.next = nil
	a.takeAll(&admissions{entry, entry})
}

func (a *admissions) pop() *admission {
	entry := a.oldest
	if a.oldest = entry.next; a.oldest == nil {
		a.newest = nil
	}
	return entry
}

func (a *admissions) takeAll(from *admissions) {
	switch {
	case from.oldest == nil:
	case a.oldest == nil:
		*a = *from
	default:
		a.newest.next, a.newest = from.oldest, from.newest
	}
	*from = admissions{}
}

func (m *meter) admit(l *level, cost int64, spare *admissions) {
	b := &m.committed
	l.spent = l.spent.plus(b.price(cost))
	// A cost over the burst stays longer, so that the rate still holds.
	expiry := b.price(max(cost, int64(b.tokens))).accruedAt(l.at, b.perNanosecond)
	if newest := l.log.newest; newest != nil && newest.expiry == expiry {
		newest.cost += cost
		return
	}
	if spare.oldest == nil {
		spare.push(new(admission))
	}
	entry := spare.pop()
	entry.expiry, entry.cost = expiry, cost
	l.log.push(entry)
}

func (m *meter) slideWindow(l *level, spare *admissions) {
	for l.log.oldest != nil && l.log.oldest.expiry <= l.at {
		entry := l.log.pop()
		l.spent = l.spent.minus(m.committed.price(entry.cost))
		spare.push(entry)
	}
}

// adoptWindow keeps another sliding window's log, since frequent changes would otherwise
// put off every expiry. It adds to the log, or takes from it, until so much is spent.
func (m *meter) adoptWindow(l *level, spent ticks, spare *admissions) {
	b := &m.committed
	latest := b.capacity.accruedAt(l.at, b.perNanosecond)
	for entry := l.log.oldest; entry != nil; entry = entry.next {
		entry.expiry = min(entry.expiry, latest)
	}
	for l.spent.exceeds(spent) {
		oldest := l.log.pop()
		l.spent = l.spent.minus(b.price(oldest.cost))
		spare.push(oldest)
	}
	if lacking, _ := spent.minus(l.spent).divide(b.perToken); lacking.low > 0 {
		m.admit(l, int64(min(lacking.low, b.tokens)), spare)
	}
}
