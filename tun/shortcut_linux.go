package tun

import "sluice/internal/sieve"

// Shortcut keeps the packets that a sieve picks out in the kernel, and counts them.
//
// Deprecated: Use [Exemptions].
type Shortcut Exemptions

// NewShortcut prepares the successor of the port's present shortcut.
//
// Deprecated: Use [Port.LoadExemptions].
func (p *Port) NewShortcut(s *sieve.Sieve, present *Shortcut) (*Shortcut, error) {
	next, err := p.LoadExemptions(&s.Search, (*Exemptions)(present))
	return (*Shortcut)(next), err
}

// Use makes a shortcut the port's.
//
// Deprecated: Use [Port.Exempt].
func (p *Port) Use(c *Shortcut) { p.Exempt((*Exemptions)(c)) }

// Collect is [Exemptions.Collect].
func (c *Shortcut) Collect(report func(class int, packets, bytes int64)) {
	(*Exemptions)(c).Collect(report)
}
