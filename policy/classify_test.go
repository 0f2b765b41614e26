package policy

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"testing"
)

// crowds gives the rule of the class with each number, and a packet that only it matches.
var crowds = []struct {
	name   string
	count  int
	match  func(i int) string
	packet func(i int) Traits
}{
	{"addresses", 10_000, func(i int) string { return fmt.Sprintf(`{ src = "%v" }`, nthAddress(i)) }, func(i int) Traits { return Traits{Src: nthAddress(i)} }},
	{"IPv6 ranges", 10_000, func(i int) string {
		return fmt.Sprintf(`{ dst = "2001:db8:%x::1-2001:db8:%[1]x:ffff:ffff:ffff:ffff:fffe" }`, i)
	}, func(i int) Traits { return Traits{Dst: netip.MustParseAddr(fmt.Sprintf("2001:db8:%x:%[1]x::7", i))} }},
	{"dport", 10_000, func(i int) string { return fmt.Sprintf(`{ dport = %d }`, i) }, func(i int) Traits { return Traits{DstPort: i} }},
	{"sport and proto", 10_000, func(i int) string { return fmt.Sprintf(`{ proto = "tcp", sport = %d }`, i) }, func(i int) Traits { return Traits{Proto: 6, SrcPort: i} }},
	{"port ranges", 10_000, func(i int) string { return fmt.Sprintf(`{ proto = "tcp", port = "%d-%d" }`, 5*i, 5*i+4) }, func(i int) Traits { return Traits{Proto: 6, SrcPort: 60_000, DstPort: 5*i + 2} }},
	{"overlapping ports", 10_000, func(i int) string { return fmt.Sprintf(`{ proto = "tcp", dport = "%d-%d" }`, i, i+5000) }, func(i int) Traits { return Traits{Proto: 6, DstPort: i + 5000} }},
	{"ports of one server", 10_000, func(i int) string { return fmt.Sprintf(`{ dst = "%v", dport = %d }`, nthAddress(1), i) }, func(i int) Traits { return Traits{Dst: nthAddress(1), DstPort: i} }},
	{"a few ports", 4, func(i int) string { return fmt.Sprintf(`{ proto = "tcp", port = %d }`, i) }, func(i int) Traits { return Traits{Proto: 6, SrcPort: 9, DstPort: i} }},
	{"a few protocols", 4, func(i int) string { return fmt.Sprintf(`{ proto = %d, length = "0-128" }`, i) }, func(i int) Traits { return Traits{Proto: uint8(i)} }},
	{"a few addresses", 4, func(i int) string { return fmt.Sprintf(`{ src = "%v" }`, nthAddress(i)) }, func(i int) Traits { return Traits{Src: nthAddress(i)} }},
}

func nthAddress(i int) netip.Addr { return netip.AddrFrom4([4]byte{198, 18, byte(i >> 8), byte(i)}) }

func crowd(count int, match func(int) string) string {
	matches := make([]string, count)
	for i := range matches {
		matches[i] = match(i)
	}
	return classes(matches...)
}

// tried counts the rules that Classify can have to try for a packet.
func tried(m *matcher, t *Traits) int {
	lists := []*candidate{m.general}
	for _, index := range m.indexes {
		key := numberKey(index.field.trait.number(t), index.field.syntax.bits, 0)
		if index.field.trait.storage == inAddress {
			key = index.field.trait.address(t)
		}
		for list, _ := index.table.Lookup(key); list != nil; list = list.wider {
			lists = append(lists, list)
		}
	}
	count := 0
	for _, c := range lists {
		for ; c != nil; c = c.next {
			count++
		}
	}
	return count
}

func TestManyClassesLeaveAPacketFewRulesToTry(t *testing.T) {
	for _, c := range crowds {
		p := mustResolve(t, crowd(c.count, c.match))
		for i := 0; i < c.count; i += 7 {
			packet := c.packet(i)
			if got, rules := p.Classify(&packet), tried(p.matcher, &packet); got != i+1 || rules > 16*fewRules {
				t.Fatalf("%s: packet %d falls into class %d, out of %d rules", c.name, i, got, rules)
			}
		}
		if filed := p.matcher.indexes; len(filed) > 0 && filed[0].table.Size() > 4*c.count {
			t.Errorf("%s take %d prefixes", c.name, filed[0].table.Size())
		}
		packet := c.packet(1)
		if allocations := testing.AllocsPerRun(10, func() { onStack := packet; p.Classify(&onStack) }); allocations != 0 {
			t.Errorf("%s: %v allocations", c.name, allocations)
		}
	}
}

func BenchmarkClassify(b *testing.B) {
	for _, c := range crowds {
		b.Run(c.name, func(b *testing.B) {
			p := mustResolve(b, crowd(c.count, c.match))
			packets, random := make([]Traits, 1<<12), rand.New(rand.NewPCG(1, 2))
			for i := range packets {
				packets[i] = c.packet(random.IntN(c.count))
			}
			for i := 0; b.Loop(); i++ {
				p.Classify(&packets[i&(1<<12-1)])
			}
		})
	}
}
