package match

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"testing"

	"sluice/internal/packet"
	"sluice/policy/internal/document"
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

// tried counts the rules that Classify can have to try for a packet.
func tried(m *matcher, t *Traits) int {
	lists := []*candidate{m.general}
	for _, index := range m.indexes {
		key := t.address(index.field.slot)
		if !index.field.slot.isAddress() {
			key = numberKey(t.number(index.field), index.field.syntax.bits, 0)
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
		p := crowd(t, c.count, c.match)
		for i := 0; i < c.count; i += 7 {
			packet := c.packet(i)
			if got, rules := p.Classify(&packet), tried(p.root.matcher, &packet); got != i+1 || rules > 16*fewRules {
				t.Fatalf("%s: packet %d falls into class %d, out of %d rules", c.name, i, got, rules)
			}
		}
		if filed := p.root.matcher.indexes; len(filed) > 0 && filed[0].table.Size() > 4*c.count {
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
			p := crowd(b, c.count, c.match)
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

func TestThousandsOfMarksAndMACAddressesAreIndexed(t *testing.T) {
	const count = 3000
	for rule, described := range map[string]string{
		`{ mark = "0x%02x%02x" }`:               "mark=0x%02x%02x",
		`{ ctmark = "0x%02x%02x00/0xffff00" }`:  "ctmark=0x7%02x%02x99",
		`{ mac = "00:00:5e:00:%02x:%02x" }`:     "dst_mac=00:00:5e:00:%02x:%02x",
		`{ user = "0x%02x%02x", proto = "tcp"}`: "user=0x%02x%02x",
	} {
		matches := make([]string, count)
		for i := range matches {
			matches[i] = fmt.Sprintf(rule, i>>8, i&0xff)
		}
		p := crowd(t, count, func(i int) string { return matches[i] })
		if p.root.matcher.general.next != nil || len(p.root.matcher.indexes) > 2 {
			t.Errorf("%s: rules are tried in turn", rule)
		}
		for i := range count {
			traits, err := ParseTraits(fmt.Sprintf(described, i>>8, i&0xff))
			if got := p.Classify(&traits); err != nil || got != i+1 {
				t.Fatalf("%s: packet %d falls into class %d (%v)", rule, i, got, err)
			}
		}
	}
}

func TestAPathHoldsAllBelowIt(t *testing.T) {
	system := patternSet{{patterns: []pattern{{path: "system/"}}}}
	for path, want := range map[string]bool{"system/": true, "system/backup/": true, "systemd/": false, "": false} {
		if system.contains(absent, path) != want || path != "" && system.covers(patternSet{{patterns: []pattern{{path: path}}}}) != want {
			t.Errorf("%q: want %v", path, want)
		}
	}
}

func TestADescribedPacketIsTakenAsALinkWouldBringIt(t *testing.T) {
	traits, err := ParseTraits("proto=icmp dport=22 src=fe80::1%eth0")
	warnings := traits.Normalise()
	want := Traits{Src: netip.MustParseAddr("fe80::1"), SrcPort: NoPort, DstPort: NoPort, Proto: packet.ProtoICMPv6, Length: 1500}
	want.setContext(markSlot, 0, true)
	if err != nil || traits != want || len(warnings) != 1 {
		t.Errorf("%+v, %q, %v", traits, warnings, err)
	}
}

// crowd returns a tree of classes with one rule each, and a last class for other packets.
func crowd(t testing.TB, count int, rule func(int) string) *Tree {
	t.Helper()
	root, compiler := new(Node), new(Compiler)
	for i := range count {
		table, err := document.Parse("test.toml", []byte("match = "+rule(i)))
		if err != nil {
			t.Fatal(err)
		}
		written := map[string]document.Setting{}
		for _, v := range table.Children[0].Children {
			written[v.Key] = document.Setting{Items: []string{v.Text}}
		}
		compiled, err := compiler.Compile(written)
		if err != nil {
			t.Fatal(err)
		}
		root.Children = append(root.Children, &Node{Class: i + 1, Rules: []*Rule{compiled}})
	}
	root.Children = append(root.Children, &Node{Class: count + 1, Rules: []*Rule{{}}})
	tree, warnings := NewTree(root)
	if warnings != nil {
		t.Fatal(warnings)
	}
	return tree
}
