package match

import (
	"fmt"
	"math"
	"strings"

	"sluice/policy/internal/document"
	"sluice/policy/internal/words"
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
	p.bits, badValue = words.ParseInteger(value, 0, markKind.most)
	p.mask, badMask = words.ParseInteger(mask, 1, markKind.most)
	switch {
	case badValue != nil || badMask != nil:
		return p, fmt.Errorf("%q is not %s", item, markKind.hint)
	case p.bits&^p.mask != 0:
		return p, fmt.Errorf("%q has bits outside its mask, so no mark can match it; write the value first, as in \"0x10/0xf0\"", item)
	}
	return p, nil
}

// prepareMarks makes the bits under a mask a field of their own, whose values are plain numbers and can be indexed.
func prepareMarks(c *Compiler, f *field, s document.Setting) (*field, document.Setting, error) {
	if !strings.Contains(s.Text(), "/") {
		return f, s, nil
	}
	var mask int64
	mixed := field{key: f.key + "/mixed", syntax: mixedMasksSyntax, slot: f.slot}
	values := document.Setting{Key: s.Key, At: s.At}
	for item := range strings.SplitSeq(s.Text(), ",") {
		p, err := parseMark(strings.TrimPrefix(strings.TrimSpace(item), "!"))
		if err != nil || mask != 0 && p.mask != mask {
			return c.internField(mixed), s, nil
		}
		value, _, _ := strings.Cut(item, "/")
		mask, values.Items = p.mask, append(values.Items, value)
	}
	masked := field{key: fmt.Sprintf("%s/%#x", f.key, mask), syntax: f.syntax, slot: f.slot}
	if c.maskedFields[masked.key] == nil && len(c.maskedFields) >= maxIndexedMasks {
		return c.internField(mixed), s, nil
	}
	masked.ignoredBits = int64(^uint32(mask))
	return c.internField(masked), values, nil
}

// internField returns one field for each key, since rules that share an index must share the pointer.
func (c *Compiler) internField(f field) *field {
	if c.maskedFields[f.key] == nil {
		c.maskedFields[f.key] = &f
	}
	return c.maskedFields[f.key]
}
