// Package subscribers reads a list of subscribers from CSV, with our own columns or those of LibreQoS.
package subscribers

import (
	"net/netip"

	"github.com/gaissmai/bart"
)

// Limits of a list.
const (
	MaxBytes        = 64 << 20
	maxSubscribers  = 100_000
	maxPrefixes     = 1_000_000
	maxKnownColumns = 64
)

// List is a file as it was read. It must not be changed.
type List struct {
	File      string
	LibreQoS  bool
	All       []Subscriber      // in the file's order
	ByName    map[string]int32  // indexes of All
	ByAddress bart.Table[int32] // likewise; no address has two subscribers
	Warnings  []string
}

// Subscriber is one row, or all the rows that have one name.
type Subscriber struct {
	Name     string
	Parent   string // a class, as written
	Prefixes []netip.Prefix
	Plan     Plan
	Row      int
}

// Plan is a subscriber's rates in bit/s, by Column. A minimum may be zero.
type Plan [4]int64

// Parse reads the text of a list. Errors cite the file by name.
func Parse(file string, text []byte) (*List, error) {
	l := &List{File: file}
	return l, l.read(text)
}
