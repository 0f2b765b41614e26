package meter

// Copy returns a level that shares no memory with this one. A sliding window's copy has no log, so it never refills.
func (l *Level) Copy() Level { return Level{At: l.At, spent: l.spent, second: l.second} }

// Release gives a sliding window's log back to the spare entries, when the level is no longer needed.
func (l *Level) Release(spare *Log) { spare.takeAll(&l.log) }

// UntilFull returns how long after At a token bucket is full, at a [Params.Rate], in parts of a
// nanosecond. The kernel keeps a bucket in this form. It rounds up, and reports false beyond 52 days.
func (l *Level) UntilFull(rate, partsPerNanosecond uint64) (parts uint64, ok bool) {
	const longestWait = 1 << 52
	wait, rest := l.spent.divide(rate)
	fraction := product(rest, partsPerNanosecond).accruedAt(0, rate)
	return wait.low*partsPerNanosecond + uint64(fraction), !wait.exceeds(ticks{low: longestWait})
}

// SetUntilFull is the reverse of UntilFull. It too rounds against the traffic.
func (l *Level) SetUntilFull(parts, rate, partsPerNanosecond uint64) {
	l.spent, _ = product(parts, rate).plus(ticks{low: partsPerNanosecond - 1}).divide(partsPerNanosecond)
}
