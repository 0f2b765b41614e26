// Package sieve describes how to pick out exempt packets, in steps so simple
// that the kernel can take them. A policy makes a sieve, and tun compiles it.
//
// A sieve sees only whole TCP and UDP packets with no IP options or extension
// headers. It may leave any packet to the engine, which exempts it just the same.
package sieve

import "slices"

// MaxSteps and MaxClasses bound what every packet pays for the sieve, and its counters.
const (
	MaxSteps   = 512
	MaxClasses = 64
)

// Sieve is the exempt classes of one policy.
type Sieve struct {
	First   *Step // nil if every packet is left to the engine
	Classes []int // the index in the policy of each class that a step keeps

	MTU  int // longer packets are left to the engine
	Cost func(ipLength int) int
}

// Field is a number in a packet's headers.
type Field uint8

// The fields. An IPv6 address is four of them, from Src6 or Dst6 on.
const (
	Keep Field = iota // none: the step keeps the packet
	Version
	Proto
	DSCP
	VLAN
	SrcPort
	DstPort
	Src4
	Dst4
	Src6
	Dst6 = Src6 + 4
)

// Step asks whether a field lies in a range. A nil step leaves the packet to the engine.
type Step struct {
	Field           Field
	Low, High       uint32
	Inside, Outside *Step
	Class           int // of a packet that is kept: an index in the sieve's Classes
}

// Ask returns the step that asks the question, unless the answer changes nothing.
func Ask(field Field, low, high uint32, inside, outside *Step) *Step {
	if inside == outside {
		return inside
	}
	return &Step{Field: field, Low: low, High: high, Inside: inside, Outside: outside}
}

// Steps lists every step before those that it leads to. It gives up, and returns nil, past MaxSteps.
func (s *Sieve) Steps() []*Step {
	var order []*Step
	seen := map[*Step]bool{}
	var visit func(*Step)
	visit = func(step *Step) {
		if step != nil && !seen[step] && len(seen) <= MaxSteps {
			seen[step] = true
			visit(step.Outside)
			visit(step.Inside)
			order = append(order, step)
		}
	}
	if visit(s.First); len(order) > MaxSteps {
		return nil
	}
	slices.Reverse(order)
	return order
}
