package policy

import (
	"reflect"
	"slices"
)

// ClassifiesAs reports whether the two policies have the same classes with the same rules, whatever their limits.
func (p *Policy) ClassifiesAs(other *Policy) bool {
	return other != nil && p.NAT == other.NAT && slices.EqualFunc(p.Classes, other.Classes, func(a, b Class) bool {
		return a.Path == b.Path && a.Parent == b.Parent && reflect.DeepEqual(a.rules, b.rules)
	})
}
