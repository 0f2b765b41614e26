package policy

import (
	"fmt"
	"math"
	"strings"
)

// maxIndexedMasks bounds the indexes that a packet is looked up in. Rules with further masks are tried in turn.
const maxIndexedMasks = 64

var (
	markKind         = numberKind{most: math.MaxUint32, hint: `a mark such as 16, "0x10" or "0x10/0xf0"`}
	mixedMasksSyntax = patternSyntax(parseMark)
)

func parseMark(item string) (pattern, error) {
	value, mask, masked := strings.Cut(item, "/")
	if !masked {
		mask = "0xffffffff"
	}
	var p pattern
	var badValue, badMask error
	p.bits, badValue = parseInteger(value, 0, markKind.most)
	p.mask, badMask = parseInteger(mask, 1, markKind.most)
	switch {
	case badValue != nil || badMask != nil:
		return p, fmt.Errorf("%q is not %s", item, markKind.hint)
	case p.bits&^p.mask != 0:
		return p, fmt.Errorf("%q has bits outside its mask, so no mark can match it; write the value first, as in \"0x10/0xf0\"", item)
	}
	return p, nil
}

// prepareMarks makes the bits under a mask a field of their own, whose values are plain numbers and can be indexed.
func prepareMarks(r *resolver, f *field, s setting) (*field, setting) {
	if !strings.Contains(s.text(), "/") {
		return f, s
	}
	var mask int64
	mixed := field{key: f.key + "/mixed", syntax: mixedMasksSyntax, trait: f.trait}
	values := setting{key: s.key, at: s.at}
	for item := range strings.SplitSeq(s.text(), ",") {
		p, err := parseMark(strings.TrimPrefix(strings.TrimSpace(item), "!"))
		if err != nil || mask != 0 && p.mask != mask {
			return r.internField(mixed), s
		}
		value, _, _ := strings.Cut(item, "/")
		mask, values.items = p.mask, append(values.items, value)
	}
	masked := field{key: fmt.Sprintf("%s/%#x", f.key, mask), syntax: f.syntax, trait: f.trait}
	if r.maskedFields[masked.key] == nil && len(r.maskedFields) >= maxIndexedMasks {
		return r.internField(mixed), s
	}
	masked.trait.ignored = ^uint32(mask)
	return r.internField(masked), values
}

// internField returns one field for each key, since rules that share an index must share the pointer.
func (r *resolver) internField(f field) *field {
	if r.maskedFields[f.key] == nil {
		r.maskedFields[f.key] = &f
	}
	return r.maskedFields[f.key]
}
