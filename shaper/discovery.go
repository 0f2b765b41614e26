package shaper

import (
	"hash/crc32"
	"time"
)

// Neighbour discovery is free so that no policy can cut a host off from its neighbours. Anyone can forge it, so
// each pair of addresses has only an allowance, beyond which it is traffic like any other.
const (
	discoveryByteTime = time.Millisecond // 8 kbit/s
	discoveryBurst    = 4000 * discoveryByteTime
)

// discoveryAllowance holds the times up to which each share is spent. Pairs share by a
// hash, so that a flood between two addresses seldom uses up another pair's.
type discoveryAllowance [32]time.Duration

// admits reports whether a packet that looks like neighbour discovery is within the allowance, and if so charges it.
func (a *discoveryAllowance) admits(now time.Duration, p *Packet) bool {
	spentUntil := &a[crc32.ChecksumIEEE(p.header.Addresses(p.Data))%uint32(len(a))]
	until := max(*spentUntil, now) + time.Duration(p.header.Length)*discoveryByteTime
	if until-now > discoveryBurst {
		return false
	}
	*spentUntil = until
	return true
}
