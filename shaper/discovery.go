package shaper

import (
	"hash/crc32"
	"time"

	"sluice/internal/packet"
)

// Neighbour discovery is free so that no policy can cut a host off from its neighbours. Anyone can forge it, so
// each pair of neighbours has only an allowance, beyond which it is traffic like any other.
const (
	discoveryByteTime = time.Millisecond // 8 kbit/s
	discoveryBurst    = 4000 * discoveryByteTime
)

// discoveryAllowance holds the times up to which each share is spent. Pairs share by a hash, so that one host's
// flood seldom uses up another's. What a router would pass on has other shares than what stays on the link.
type discoveryAllowance [2][32]time.Duration

// admits reports whether a packet that looks like neighbour discovery is within the allowance, and if so charges it.
func (a *discoveryAllowance) admits(now time.Duration, p *Packet) bool {
	shares := &a[0]
	if p.header.IsRoutable(p.Data) {
		shares = &a[1]
	}
	pair := packet.MACAddressBytes(p.Data, p.Framing) // which a host does not vary as it can its IP addresses
	if pair == nil {
		pair = p.header.Addresses(p.Data)
	}
	spentUntil := &shares[crc32.ChecksumIEEE(pair)%uint32(len(shares))]
	until := max(*spentUntil, now) + time.Duration(p.header.Length)*discoveryByteTime
	if until-now > discoveryBurst {
		return false
	}
	*spentUntil = until
	return true
}
