package policy

import "sluice/internal/sieve"

// Sieve describes the exempt classes for the daemon, which leaves their packets in the kernel.
//
// Deprecated: Use [Policy.ExemptRules].
func (p *Policy) Sieve() *sieve.Sieve {
	s := &sieve.Sieve{Search: *p.ExemptRules()}
	if steps := s.Steps(); len(steps) > 0 {
		s.First = &steps[len(steps)-1]
	}
	return s
}
