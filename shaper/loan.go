package shaper

import (
	"sluice/internal/fastpath"
	"sluice/shaper/internal/meter"
)

// level is a meter's level that the fast path may share.
type level struct {
	meter.Level
	loan *loan
}

// own takes the level back from the kernel. Call it before the level is refilled or follows a change.
func (l *level) own() *meter.Level {
	if l.loan != nil && l.loan.state != listed {
		l.loan.recall()
	}
	return &l.Level
}

// loan ties a level to its bucket in the fast path. While that is lent, the
// kernel pays from it and the level is out of date; own recalls it.
//
// It stays closed while packets wait for it. So no packet in the kernel overtakes
// one of its class, or takes tokens that the scheduler would have shared out.
type loan struct {
	fast    *fastPath
	class   *class
	address *address // nil for the class's own level
	index   int32    // of its bucket
	state   loanState

	params    meter.Params // that the kernel was last told
	fits      bool         // the kernel can keep such a bucket
	published fastpath.Ticks
	seen      fastpath.Ticks // by renewIfUsed
}

type loanState uint8

const (
	ended  loanState = iota
	lent             // open
	listed           // closed, and among the recalled or the resumed
	kept             // closed until the level is next used
)

func (l *loan) bucket() *fastpath.Bucket { return l.fast.table.Bucket(int(l.index)) }

func (l *loan) level() *level {
	if l.address != nil {
		return &l.address.level
	}
	return &l.class.level
}

// loanOf returns the loan of a class or of one of its addresses, which will be lent as soon as it may.
func (f *fastPath) loanOf(index int, c *class, a *address) *loan {
	l := &f.loans[index]
	if l.state == ended {
		*l = loan{fast: f, class: c, address: a, index: int32(index), state: kept}
		l.bucket().Close()
		l.level().loan = l
	}
	if l.state == kept {
		l.recall()
	}
	return l
}

// recall is for a loan that is not listed.
func (l *loan) recall() {
	f := l.fast
	if l.state == lent {
		l.settle(&l.level().Level, l.bucket().Close())
		f.recalled = append(f.recalled, l)
	} else {
		f.resumed = append(f.resumed, l)
	}
	l.state = listed
}

// settle has a level count what the kernel has paid. It stays exact if that is nothing.
func (l *loan) settle(level *meter.Level, fullAt fastpath.Ticks) {
	if fullAt != l.published {
		level.SetUntilFull(uint64(fullAt-min(fastpath.TicksOf(level.At), fullAt)), l.params.Rate, fastpath.TicksPerNanosecond)
	}
}

// peek returns a copy of the level with what the kernel has paid. It leaves the bucket open, so that looking sends no packet to the daemon.
func (l *level) peek() meter.Level {
	copied := l.Copy()
	if l.loan != nil && l.loan.state == lent {
		l.loan.settle(&copied, l.loan.bucket().FullAt())
	}
	return copied
}

// lendRecalled opens the buckets that the engine has had only for a moment.
func (f *fastPath) lendRecalled() {
	for _, l := range f.recalled {
		l.lend()
	}
	f.recalled = f.recalled[:0]
}

// lendAll is for when every packet that has left the engine has been sent.
func (f *fastPath) lendAll() {
	f.lendRecalled()
	for _, l := range f.resumed {
		l.lend()
	}
	f.resumed = f.resumed[:0]
}

func (l *loan) lend() {
	if l.state != listed {
		return
	}
	if l.state = kept; l.isAwaited() {
		return
	}
	m := &l.class.meter
	if l.address != nil {
		m = &l.address.profile.meter
	}
	if params := m.Params(); l.params != params {
		l.params, l.fits = params, l.bucket().Tune(params.Rate, uint64(m.Period()), params.Burst, m.PerPacket)
	}
	wait, ok := l.level().UntilFull(l.params.Rate, fastpath.TicksPerNanosecond)
	if !l.fits || !ok {
		return
	}
	l.published = fastpath.TicksOf(l.level().At) + fastpath.Ticks(wait)
	l.state, l.seen = lent, l.published
	l.bucket().Open(l.published)
}

func (l *loan) isAwaited() bool {
	if l.address != nil {
		return l.address.node != nil
	}
	n := &l.class.node
	return n.level != nil && (n.ready || n.sleep.Held())
}

// end leaves the bucket closed, and the level the engine's alone.
func (l *loan) end() {
	if l.state == lent {
		l.settle(&l.level().Level, l.bucket().Close())
	}
	l.level().loan = nil
	*l = loan{}
}

// endLoans ends those from an index on.
func (f *fastPath) endLoans(from int) {
	for i := from; f.table != nil && i < f.nextAddress; i++ {
		if l := &f.loans[i]; l.state != ended {
			l.end()
		}
	}
}
