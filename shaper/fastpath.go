package shaper

import (
	"time"

	"sluice/internal/fastpath"
	"sluice/internal/packet"
	"sluice/policy"
	"sluice/shaper/internal/meter"
)

// addressRenewal is the least time between two fresh starts of a table that has run out of buckets for addresses.
const addressRenewal = time.Second

// fastPath is the engine's side of a table that it shares with the kernel.
type fastPath struct {
	table *fastpath.Table // nil if there is none

	loans       []loan // as the table's buckets
	nextAddress int    // no bucket is used twice, since old verdicts may still name it
	renewedAt   time.Duration

	// The buckets that are closed and may be opened again.
	recalled []*loan // as soon as the engine pauses
	resumed  []*loan // only once the packets that waited for them have been sent
}

// UseFastPath shares the shaper's token buckets and verdicts with the kernel, through
// a table that package tun has made for the policy in force. A nil table ends that,
// and so does a change of policy. Call it when Next has returned nil.
//
// From then on, send each packet before calling Next again, and call Next until it returns nil after each Offer.
func (s *Shaper) UseFastPath(table *fastpath.Table) {
	f := &s.fast
	if f.table == table {
		return
	}
	f.endLoans(0)
	f.recalled, f.resumed = f.recalled[:0], f.resumed[:0]
	if f.table = table; table == nil {
		return
	}
	if len(f.loans) < table.Buckets() {
		f.loans = make([]loan, table.Buckets())
	}
	f.nextAddress = len(table.Classes)
	s.forgetFlows()
	f.lendAll()
}

// forgetFlows sends the next packet of every flow to the engine.
func (s *Shaper) forgetFlows() {
	table := s.fast.table
	if table == nil {
		return
	}
	// With nothing to tell packets apart by, the verdict is known before the first comes.
	if key := table.Forget(); len(s.classes) == 1 && table.Fields == 0 {
		s.keepUp(&s.classes[0].node)
		s.fileVerdict(s.classes[0], nil, key)
	}
}

// learn lets the packets that are like this one stay in the kernel, if they may.
func (s *Shaper) learn(c *class, p *Packet) {
	table, ticket := s.fast.table, &p.Context.Ticket
	switch byFlow := table.ByConnection || table.CountsFlows(); {
	case ticket.Key == 0 || !c.node.isUncontended():
	case int64(ticket.Segments) != p.item.Load.Packets: // the key is that of a super-packet which the kernel has cut
	case table.ByConnection && !p.header.HasPorts:
	case byFlow && table.Tracked && !p.Context.Has(packet.Tracked):
	default:
		s.fileVerdict(c, p, ticket.Key)
	}
}

// fileVerdict needs the packet only if an address has its own bucket or is blocked.
func (s *Shaper) fileVerdict(c *class, p *Packet, key uint64) {
	f := &s.fast
	if !f.table.Classes[c.index].Eligible || c.control.blocks(p) != NotDropped {
		return
	}
	verdict, count := fastpath.VerdictFor(c.index), 0
	for n := &c.node; n != nil; n = n.parent {
		var l *loan
		switch metered := n.class; {
		case metered.hasOneLevel():
			l = f.loanOf(metered.index, metered, nil)
		case metered.each != policy.Neither:
			if l = s.addressLoan(metered, p); l == nil {
				return
			}
		default:
			continue
		}
		verdict.Set(count, int(l.index))
		count++
	}
	f.table.File(s.now, key, &verdict)
}

// addressLoan returns nil if the table has no room for the packet's address.
func (s *Shaper) addressLoan(c *class, p *Packet) *loan {
	f, a := &s.fast, s.findAddress(c, p)
	switch {
	case a == nil:
		return nil
	case a.level.loan != nil:
		return f.loanOf(int(a.level.loan.index), c, a)
	case f.nextAddress < f.table.Buckets():
		f.nextAddress++
		return f.loanOf(f.nextAddress-1, c, a)
	case s.now-f.renewedAt >= addressRenewal:
		s.forgetFlows()
		f.endLoans(len(f.table.Classes))
		f.nextAddress, f.renewedAt = len(f.table.Classes), s.now
	}
	return nil
}

// followRate is the last step of SetRate. Buckets that follow the class's rate do so only when they are next used.
func (s *Shaper) followRate(c *class) {
	if s.fast.table.Classes[c.index].Followed {
		s.forgetFlows()
	}
	s.fast.lendRecalled()
}

// renewIfUsed reports whether an idle address has paid in the kernel since it was last asked, and if so counts it as used now.
func (s *Shaper) renewIfUsed(a *address) bool {
	l := a.level.loan
	if l == nil || l.state != lent || a.usedAt == s.now {
		return false
	}
	seen := l.seen
	if l.seen = l.bucket().FullAt(); l.seen == seen {
		return false
	}
	a.usedAt = s.now
	s.addresses.idle.MoveToBack(&a.age)
	return true
}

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
