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

	inContext bool // it lies outside the IP header and the ports
	// prepare, if not nil, restates a rule's items with what the resolver knows.
	prepare func(*resolver, *field, setting) (*field, setting)
}

var (
	srcField   = &field{key: "src", syntax: addressSyntax, trait: traitAt(&layout.Src)}
	dstField   = &field{key: "dst", syntax: addressSyntax, trait: traitAt(&layout.Dst)}
	protoField = &field{key: "proto", syntax: protoKind.syntax(), trait: traitAt(&layout.Proto)}
	sportField = &field{key: "sport", syntax: portKind.syntax(), trait: traitAt(&layout.SrcPort), protos: protosWithPorts}
	dportField = &field{key: "dport", syntax: portKind.syntax(), trait: traitAt(&layout.DstPort), protos: protosWithPorts}

	srcMACField = &field{key: "src_mac", syntax: macSyntax, trait: traitAt(&layout.srcMAC), inContext: true}
	dstMACField = &field{key: "dst_mac", syntax: macSyntax, trait: traitAt(&layout.dstMAC), inContext: true}
	userField   = &field{key: "user", syntax: userSyntax, trait: traitAt(&layout.uid), inContext: true, prepare: prepareUsers, either: [2]*field{
		{key: "uid", syntax: userSyntax, trait: traitAt(&layout.uid)},
		{key: "user name", syntax: userSyntax, trait: traitAt(&layout.userName)},
	}}

	// In the order that a rule is printed.
	fields = []*field{
		srcField, dstField, eitherOf("host", srcField, dstField),
		protoField,
		sportField, dportField, eitherOf("port", sportField, dportField),
		{key: "dscp", syntax: dscpKind.syntax(), trait: traitAt(&layout.DSCP)},
		{key: "vlan", syntax: vlanKind.syntax(), trait: traitAt(&layout.VLAN)},
		{key: "length", syntax: lengthKind.syntax(), trait: traitAt(&layout.Length)},
		{key: "tcp_flags", syntax: tcpFlagsSyntax, trait: traitAt(&layout.tcpFlags), inContext: true, protos: protoByName["tcp"]},
		srcMACField, dstMACField, eitherOf("mac", srcMACField, dstMACField),
		{key: "mark", syntax: markKind.syntax(), trait: traitAt(&layout.mark), inContext: true, prepare: prepareMarks},
		{key: "ctmark", syntax: markKind.syntax(), trait: traitAt(&layout.ctmark), inContext: true, prepare: prepareMarks},
		userField,
		{key: "cgroup", syntax: cgroupSyntax, trait: traitAt(&layout.cgroup), inContext: true, prepare: noteCgroups},
	}
)

func eitherOf(key string, a, b *field) *field {
	return &field{key: key, syntax: a.syntax, either: [2]*field{a, b}, protos: a.protos, inContext: a.inContext}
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
func packetFields() []*field {
	return slices.DeleteFunc(slices.Clone(fields), func(f *field) bool { return f.isEither() && f != userField })
}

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
