// Package sieve keeps the type that policy.Policy.Sieve was released with.
package sieve

import "sluice/internal/exempt"

// Sieve is an [exempt.Search].
type Sieve struct {
	exempt.Search
	First *exempt.Step // nil if every packet is left to the engine
}

// Steps lists the search's steps.
func (s *Sieve) Steps() []exempt.Step { return s.Search.Steps }
