package policy

import (
	"slices"
	"strings"
)

// pattern is an item that is no range: a number's bits under a mask, or a path and all below it.
type pattern struct {
	bits, mask int64
	path       string // ends in "/", as a packet's does; empty for a number
}

func (p pattern) contains(number int64, path string) bool {
	if p.path != "" {
		return strings.HasPrefix(path, p.path)
	}
	return number != absent && number&p.mask == p.bits
}

func (p pattern) covers(other pattern) bool {
	return p.mask&^other.mask == 0 && p.contains(other.bits, other.path)
}

// patternList is met by any of its patterns, or if it is negated by none.
type patternList struct {
	patterns []pattern
	negated  bool
}

// patternSet is lists that must all be met. A nil set holds everything.
type patternSet []patternList

func (set patternSet) contains(number int64, path string) bool {
	for _, list := range set {
		if slices.ContainsFunc(list.patterns, func(p pattern) bool { return p.contains(number, path) }) == list.negated {
			return false
		}
	}
	return true
}

// covers may say no wrongly, but never yes.
func (set patternSet) covers(other patternSet) bool {
	for _, list := range set {
		if !slices.ContainsFunc(other, list.covers) {
			return false
		}
	}
	return true
}

func (list patternList) covers(other patternList) bool {
	wide, narrow := list.patterns, other.patterns
	if list.negated {
		wide, narrow = narrow, wide
	}
	for _, item := range narrow {
		if !slices.ContainsFunc(wide, func(p pattern) bool { return p.covers(item) }) {
			return false
		}
	}
	return list.negated == other.negated
}

// patternSyntax is that of a field whose items are patterns. A described packet is written as an item is.
func patternSyntax(parse func(item string) (pattern, error)) *syntax {
	return &syntax{
		list: func(s setting) (wanted, allowed set, err error) {
			plain, negated, err := parseItems(s, func(item string) ([]pattern, error) {
				p, err := parse(item)
				return []pattern{p}, err
			})
			if len(plain) > 0 {
				wanted.patterns = patternSet{{plain, false}}
			}
			if len(negated) > 0 {
				allowed.patterns = patternSet{{negated, true}}
			}
			return wanted, allowed, err
		},
		one: func(word string) (traitValue, error) {
			p, err := parse(word)
			return traitValue{number: p.bits, text: p.path}, err
		},
	}
}
