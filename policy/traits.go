package policy

import (
	"net/netip"
	"reflect"
	"unsafe"
)

// NoPort stands for the ports of a packet that has none, such as ICMP or a fragment after the first.
const NoPort = -1

// absent is the number of any field that a packet lacks. No item names it.
const absent = NoPort

// Traits is what a rule can ask about a packet.
type Traits struct {
	Src, Dst         netip.Addr
	SrcPort, DstPort int
	VLAN             int // 0 if untagged
	Length           int // the IP length
	Proto            uint8
	DSCP             DSCP

	contextTraits
}

// optional is a number that a packet may lack. Callers leave a new field of Traits
// at zero, which must mean absent, so it is one of these or a string.
type optional = struct {
	Value int64
	Known bool
}

// trait locates one field of Traits. It is an offset, because a function would move
// every packet's Traits to the heap if it took a pointer, and is slow if it takes a copy.
type trait struct {
	offset  uintptr
	ignored uint32 // bits of an optional
	storage storage
}

type storage uint8

const (
	inInt storage = iota
	inByte
	inOptional
	inAddress
	inString
)

// layout lends its fields' addresses to traitAt.
var layout Traits

// traitAt takes the address of a field of layout.
func traitAt[T int | uint8 | DSCP | optional | netip.Addr | string](field *T) trait {
	at := trait{offset: reflect.ValueOf(field).Pointer() - reflect.ValueOf(&layout).Pointer()}
	switch any(field).(type) {
	case *uint8, *DSCP:
		at.storage = inByte
	case *optional:
		at.storage = inOptional
	case *netip.Addr:
		at.storage = inAddress
	case *string:
		at.storage = inString
	}
	return at
}

func (at trait) in(t *Traits) unsafe.Pointer { return unsafe.Add(unsafe.Pointer(t), at.offset) } //nolint:gosec // the offset is a field's

func (at trait) address(t *Traits) netip.Addr { return *(*netip.Addr)(at.in(t)) }

func (at trait) text(t *Traits) string { return *(*string)(at.in(t)) }

func (at trait) number(t *Traits) int64 {
	switch field := at.in(t); {
	case at.storage == inInt:
		return int64(*(*int)(field))
	case at.storage == inByte:
		return int64(*(*uint8)(field))
	case at.storage == inOptional && (*optional)(field).Known:
		return (*optional)(field).Value &^ int64(at.ignored)
	}
	return absent
}

// traitValue is the value of one field, in the member that suits it.
type traitValue struct {
	number  int64
	address netip.Addr
	text    string
}

func (at trait) store(t *Traits, v traitValue) {
	switch field := at.in(t); at.storage {
	case inInt:
		*(*int)(field) = int(v.number)
	case inByte:
		*(*uint8)(field) = uint8(v.number)
	case inOptional:
		*(*optional)(field) = optional{v.number, v.number != absent}
	case inAddress:
		*(*netip.Addr)(field) = v.address
	case inString:
		*(*string)(field) = v.text
	}
}
