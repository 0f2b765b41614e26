package policy

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// The model knows a value by its place in a sorted list, which has few so that rules overlap often.
var (
	modelPorts     = strings.Fields("0 1 22 255 256 257 4095 32768 65534 65535")
	modelAddresses = strings.Fields(`192.0.2.0 192.0.2.1 192.0.2.127 192.0.2.128 203.0.113.254
		2001:db8:: 2001:db8::1 2001:db8::2 2001:db8::ffff:ffff:fffe 2001:db8::ffff:ffff:ffff 2001:db8:1::5`)
	modelMarks  = strings.Fields("0 1 1000 65536 4294967295")
	modelValues = map[string][]string{
		"src": modelAddresses, "dst": modelAddresses, "host": modelAddresses, "sport": modelPorts, "dport": modelPorts, "port": modelPorts,
		"proto": {"1", "6", "17"}, "dscp": {"0", "46", "63"}, "vlan": {"0", "7", "4095"}, "length": {"20", "1500", "1048576"},
		"mark": modelMarks, "ctmark": modelMarks, "user": modelMarks,
	}
	modelSides = map[string][]string{"host": {"src", "dst"}, "port": {"sport", "dport"}}
)

type modelItem struct {
	low, high int
	negated   bool
}

type modelRule map[string][]modelItem

func drawRule(t *rapid.T) modelRule {
	rule := modelRule{}
	for _, key := range rapid.SliceOfN(rapid.SampledFrom(slices.Sorted(maps.Keys(modelValues))), 1, 3).Draw(t, "keys") {
		values := modelValues[key]
		for range rapid.IntRange(1, 2).Draw(t, "items") {
			low := rapid.IntRange(0, len(values)-1).Draw(t, "low")
			high := rapid.IntRange(low, len(values)-1).Draw(t, "high")
			if strings.Contains(values[low], ":") != strings.Contains(values[high], ":") {
				high = low
			}
			rule[key] = append(rule[key], modelItem{low, high, rapid.IntRange(0, 4).Draw(t, "negation") == 4})
		}
	}
	return rule
}

func (r modelRule) String() string {
	var conditions []string
	for key, items := range r {
		var words []string
		for _, item := range items {
			words = append(words, map[bool]string{true: "!"}[item.negated]+modelValues[key][item.low]+"-"+modelValues[key][item.high])
		}
		conditions = append(conditions, fmt.Sprintf("%s = %q", key, strings.Join(words, ", ")))
	}
	return "{" + strings.Join(conditions, ", ") + "}"
}

// matches is the manual's definition.
func (r modelRule) matches(packet map[string]int) bool {
	for key, items := range r {
		asks, met := false, false
		for _, item := range items {
			hit := slices.ContainsFunc(append([]string{key}, modelSides[key]...), func(side string) bool {
				place, has := packet[side]
				return has && item.low <= place && place <= item.high
			})
			if hit && item.negated {
				return false
			}
			asks, met = asks || !item.negated, met || hit
		}
		if asks && !met {
			return false
		}
	}
	return true
}

func randomPacket(t *rapid.T, random *rand.Rand) (map[string]int, Traits) {
	for {
		packet, described := map[string]int{}, ""
		for _, key := range strings.Fields("src dst proto dscp vlan length mark ctmark user sport dport") {
			if key == "sport" && packet["proto"] == 0 {
				break
			}
			if (key == "ctmark" || key == "user") && random.IntN(4) == 0 {
				continue
			}
			packet[key] = random.IntN(len(modelValues[key]))
			described += " " + key + "=" + modelValues[key][packet[key]]
		}
		traits, err := ParseTraits(described)
		if err != nil {
			t.Fatal(err)
		}
		if traits.Src.Is4() == traits.Dst.Is4() {
			return packet, traits
		}
	}
}

func TestIndexesAgreeWithTryingEachRuleInTurn(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		count := rapid.SampledFrom([]int{3, 12, 60}).Draw(r, "classes")
		rules := rapid.SliceOfN(rapid.Custom(drawRule), count, count).Draw(r, "rules")
		p := mustResolve(t, crowd(count, func(i int) string { return rules[i].String() }))
		warnings, random := strings.Join(p.Warnings, ""), rand.New(rand.NewPCG(rapid.Uint64().Draw(r, "seed"), 0))
		for range 200 {
			packet, traits := randomPacket(r, random)
			want := defaultName
			if i := slices.IndexFunc(rules, func(rule modelRule) bool { return rule.matches(packet) }); i >= 0 {
				want = fmt.Sprint("c", i)
			}
			if got := p.Classes[p.Classify(&traits)].Name; got != want {
				r.Fatalf("%+v falls into class %s, want %s, of\n%v", traits, got, want, p)
			}
			if strings.Contains(warnings, fmt.Sprintf("class %q can never", want)) {
				r.Fatalf("%+v matches, yet: %v", traits, p.Warnings)
			}
		}
	})
}
