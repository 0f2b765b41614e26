package units

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"sluice/policy/internal/words"
)

// Overhead is what a link adds to each IP packet. The zero value adds nothing.
type Overhead struct {
	extraBytes   int
	minimumBytes int
	cells        cellFraming
}

type cellFraming uint8

const (
	noCells cellFraming = iota
	atmCells
	ptmCells
)

const (
	minOverheadBytes = -64
	maxOverheadBytes = 256
	vlanTagBytes     = 4
)

// The names and figures are those of Linux's CAKE.
var overheadByName = map[string]Overhead{
	"none":            {},
	"raw":             {},
	"ethernet":        {38, 84, noCells},
	"docsis":          {18, 64, noCells},
	"bridged-ptm":     {22, 0, ptmCells},
	"pppoe-ptm":       {30, 0, ptmCells},
	"pppoe-vcmux":     {32, 0, atmCells},
	"pppoe-llcsnap":   {40, 0, atmCells},
	"pppoa-vcmux":     {10, 0, atmCells},
	"pppoa-llc":       {14, 0, atmCells},
	"bridged-vcmux":   {24, 0, atmCells},
	"bridged-llcsnap": {32, 0, atmCells},
	"ipoa-vcmux":      {8, 0, atmCells},
	"ipoa-llcsnap":    {16, 0, atmCells},
	"conservative":    {48, 0, atmCells},
	"ether-vlan":      {vlanTagBytes, 0, noCells},
	"atm":             {0, 0, atmCells},
	"ptm":             {0, 0, ptmCells},
}

// Cost returns the bytes that a packet of this IP length takes on the link.
func (o Overhead) Cost(ipLength int) int {
	cost := max(ipLength+o.extraBytes, o.minimumBytes, 1)
	switch o.cells {
	case atmCells:
		return (cost + 47) / 48 * 53
	case ptmCells:
		return cost + (cost+63)/64
	}
	return cost
}

func (o Overhead) String() string {
	if o == (Overhead{}) {
		return "none"
	}
	text := fmt.Sprintf("%d bytes", o.extraBytes)
	if o.minimumBytes != 0 {
		text += fmt.Sprintf(", minimum %d", o.minimumBytes)
	}
	return text + []string{"", ", ATM cells", ", PTM framing"}[o.cells]
}

// ParseOverhead reads names and numbers of bytes, which add up: "pppoe-ptm ether-vlan".
func ParseOverhead(text string) (Overhead, error) {
	var sum Overhead
	for word := range strings.FieldsSeq(strings.NewReplacer(",", " ", "+", " ", "_", "-", "bytes", "").Replace(strings.ToLower(text))) {
		part, named := overheadByName[word]
		if !named {
			var err error
			if part.extraBytes, err = words.ParseInteger(word, minOverheadBytes, maxOverheadBytes); err != nil {
				return Overhead{}, fmt.Errorf("%q is neither bytes from %d to %d nor a kind of link; %s",
					word, minOverheadBytes, maxOverheadBytes, words.Suggest(word, slices.Sorted(maps.Keys(overheadByName))))
			}
		}
		if part.cells != noCells && sum.cells != noCells && part.cells != sum.cells {
			return Overhead{}, fmt.Errorf("%q names both ATM and PTM; a link has only one", text)
		}
		sum = Overhead{sum.extraBytes + part.extraBytes, max(sum.minimumBytes, part.minimumBytes), max(sum.cells, part.cells)}
	}
	if sum.extraBytes < minOverheadBytes || sum.extraBytes > maxOverheadBytes {
		return Overhead{}, fmt.Errorf("%q adds up to %d bytes; use from %d to %d", text, sum.extraBytes, minOverheadBytes, maxOverheadBytes)
	}
	return sum, nil
}

// WithMinimum returns the overhead with another least cost of a packet, in bytes.
func WithMinimum(o Overhead, bytes int) Overhead {
	o.minimumBytes = bytes
	return o
}
