package shaper

import (
	"time"

	"sluice/internal/fastpath"
	"sluice/internal/packet"
	"sluice/policy"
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
