package shaper

// ExceedsBurst reports whether a packet, taken whole, costs more than a bucket on its way can hold at the
// rates now in force. Such a packet is never in profile. The packet is not offered, and stays the caller's.
func (s *Shaper) ExceedsBurst(p *Packet) bool {
	if p.header.Parse(p.Data, p.Framing, p.WireLength); p.header.Bypass {
		return false
	}
	cost := uint64(s.overhead.Cost(p.header.Length))
	leaf := s.classify(p)
	s.keepUp(&leaf.node)
	for c := leaf; c != nil && !c.asked.Exempt; c = c.parent {
		if m := &s.classFor(c, p).meter; m.committed.perNanosecond != 0 && !m.perPacket && cost > m.committed.tokens {
			return true
		}
	}
	return false
}
