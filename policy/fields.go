package policy

import (
	"slices"
	"strings"
)

// field is a key of a rule. Reading rules, matching, indexing, describing a packet
// and finding unreachable classes all go by this table, so a new key is one entry.
type field struct {
	key    string
	syntax *syntax
	trait  trait     // where a packet holds it, unless it is
	either [2]*field // met by one of two others
	protos numberSet // the only protocols that have it; nil for all
}

var (
	srcField   = &field{key: "src", syntax: addressSyntax, trait: traitAt(&layout.Src)}
	dstField   = &field{key: "dst", syntax: addressSyntax, trait: traitAt(&layout.Dst)}
	protoField = &field{key: "proto", syntax: protoKind.syntax(), trait: traitAt(&layout.Proto)}
	sportField = &field{key: "sport", syntax: portKind.syntax(), trait: traitAt(&layout.SrcPort), protos: protosWithPorts}
	dportField = &field{key: "dport", syntax: portKind.syntax(), trait: traitAt(&layout.DstPort), protos: protosWithPorts}

	// In the order that a rule is printed.
	fields = []*field{
		srcField, dstField, eitherOf("host", srcField, dstField),
		protoField,
		sportField, dportField, eitherOf("port", sportField, dportField),
		{key: "dscp", syntax: dscpKind.syntax(), trait: traitAt(&layout.DSCP)},
		{key: "vlan", syntax: vlanKind.syntax(), trait: traitAt(&layout.VLAN)},
		{key: "length", syntax: lengthKind.syntax(), trait: traitAt(&layout.Length)},
	}
)

func eitherOf(key string, a, b *field) *field {
	return &field{key: key, syntax: a.syntax, either: [2]*field{a, b}, protos: a.protos}
}

func (f *field) isEither() bool { return f.either[0] != nil }

// sides returns the fields of a packet that f asks about.
func (f *field) sides() []*field {
	if f.isEither() {
		return f.either[:]
	}
	return []*field{f}
}

func fieldKeys(fields []*field) (keys []string) {
	for _, f := range fields {
		keys = append(keys, f.key)
	}
	return keys
}

// packetFields are those that describe a packet.
func packetFields() []*field { return slices.DeleteFunc(slices.Clone(fields), (*field).isEither) }

// syntax is how the values of a field are written.
type syntax struct {
	// list reads a rule's items: the values that they ask for, and those that their negations leave.
	list func(setting) (wanted, allowed set, err error)
	// one reads the value of a described packet.
	one func(word string) (traitValue, error)
	// bits is the width of a number that can be indexed, or 0.
	bits int
}

// parseItems parses a condition's list, and sorts its items by whether they begin with "!".
func parseItems[T any](condition setting, parse func(string) ([]T, error)) (plain, negated []T, err error) {
	for item := range strings.SplitSeq(condition.text(), ",") {
		item, isNegated := strings.CutPrefix(strings.TrimSpace(item), "!")
		parsed, err := parse(strings.TrimSpace(item))
		switch {
		case err != nil:
			return nil, nil, condition.errorf("%w", err)
		case isNegated:
			negated = append(negated, parsed...)
		default:
			plain = append(plain, parsed...)
		}
	}
	return plain, negated, nil
}
