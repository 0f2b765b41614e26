package shaper

import "time"

// longestDropDebt is how long a burst of charged drops may hold the link.
const longestDropDebt = 20 * time.Millisecond

// filterAck drops the packet that waits just ahead of an arrival in its flow, if
// that is an ACK which the arrival makes needless. Each earlier one had the same test.
func (s *Shaper) filterAck(leaf *node, p *Packet) {
	if item := p.item.Previous(); item != nil {
		if earlier := packetOf(item); p.header.Supersedes(p.Data, &earlier.header, earlier.Data) {
			s.discard(leaf, earlier, earlier, RedundantAck)
		}
	}
}

// dropFromQueue drops a packet that the leaf's queue has refused or given up.
// Under charge_drops it pays, since it has crossed the link all the same. As in
// CAKE, drops take at most a third of the rate, or a flood would cut everyone off.
func (s *Shaper) dropFromQueue(leaf *node, p *Packet, why Reason) {
	if c := leaf.class; c.options.ChargeDrops && c.dropCredit >= p.item.Load.Bytes {
		c.dropCredit -= p.item.Load.Bytes
		for n := leaf; n != nil; n = n.parent {
			if n.level != nil {
				n.class.meter.refill(n.level, s.now, &s.admissions)
			}
		}
		s.charge(leaf, p)
	}
	s.drop(p, why)
}

// earnDropCredit is for each packet that a class which charges drops sends.
func (c *class) earnDropCredit(bytes int64) {
	c.dropCredit = min(c.dropCredit+bytes/2, c.mostDropCredit)
}
