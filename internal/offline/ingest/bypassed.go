package ingest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sluice/internal/offline/ingest/internal/dissect"
)

const (
	maxKinds    = 1024
	kindsListed = 5
)

// bypassed counts the frames that carry nothing to shape, by what they were.
type bypassed struct {
	kinds map[dissect.Kind]int64
	anyIP bool // some frame was not bypassed
}

func (b *bypassed) count(a *Arrival) {
	if !a.Header.Bypass {
		b.anyIP = true
		return
	}
	kind := dissect.KindOf(a.Link, a.Data, a.Payload)
	if (!b.anyIP || kind.Unreadable()) && (len(b.kinds) < maxKinds || b.kinds[kind] > 0) {
		b.kinds[kind]++
	}
}

// warnings is silent about the likes of ARP among other traffic.
func (b *bypassed) warnings() []string {
	counts, total := map[string]int64{}, int64(0)
	for kind, count := range b.kinds {
		if !b.anyIP || kind.Unreadable() {
			counts[kind.String()] += count
			total += count
		}
	}
	if total == 0 {
		return nil
	}
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), strings.Compare(a, b)) })
	var words []string
	for _, name := range names[:min(len(names), kindsListed)] {
		words = append(words, fmt.Sprint(counts[name], " ", name))
	}
	if len(names) > kindsListed {
		words = append(words, "and others")
	}
	if b.anyIP {
		return []string{fmt.Sprintf("%s could not be read, and bypassed the policy: %s", counted(total, "frame"), strings.Join(words, ", "))}
	}
	return []string{"no frame holds IP that Sluice can read, so all are bypassed: " + strings.Join(words, ", ")}
}

func counted(count int64, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}
