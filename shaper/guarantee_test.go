package shaper

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestNestedGuaranteeHoldsUnderARarelyServedParent(t *testing.T) {
	r := newRig(t, `pace = "1mbit", class = [{ name = "p", match = { dport = "1-2" }, guarantee = "100kbit", priority = 7, class = [
		{ name = "a", match = { dport = 1 }, guarantee = "80kbit", priority = 7 }, { name = "b", priority = 0 }] }]`)
	r.load(60*time.Second, source{spec{length: 1500, port: 1}, 1}, source{spec{length: 1500, port: 2}, 1}, source{spec{length: 1500, port: 3}, 1})
	within(t, "a", r.mbit(6*time.Second, onPort(1)), 0.08, 0.01)
	within(t, "b", r.mbit(6*time.Second, onPort(2)), 0.02, 0.02)
}

// tree is a class of the fluid model. Rates are in Mbit/s.
type tree struct {
	share
	children    []*tree
	first, last uint16 // its ports
	paced       bool
	offered     float64 // to a leaf
}

// drawTree returns classes whose guarantees fit the given one, and adds a source for each leaf.
func drawTree(t *rapid.T, guarantee float64, depth int, ceilings []string, sources *[]source) (classes []*tree, tables string) {
	const oneBit = 1e-6 // rounding can leave a guarantee of less
	for range rapid.IntRange(2, 3).Draw(t, "children") {
		c := &tree{first: uint16(len(*sources)), share: share{
			guarantee: guarantee * float64(rapid.IntRange(0, 10).Draw(t, "tenths")) / 10, ceiling: 100,
			priority: rapid.SampledFrom([]int{0, 4, 7}).Draw(t, "priority"), weight: rapid.IntRange(1, 8).Draw(t, "weight"),
		}}
		table := fmt.Sprintf("priority = %d, weight = %d", c.priority, c.weight)
		if guarantee -= c.guarantee; c.guarantee >= oneBit {
			table += fmt.Sprintf(`, guarantee = "%.0fbit"`, c.guarantee*1e6)
		}
		if key := rapid.SampledFrom(ceilings).Draw(t, "ceiling"); key != "" {
			c.ceiling, c.paced = max(c.guarantee, 0.01)*rapid.SampledFrom([]float64{1, 1.1, 2}).Draw(t, "headroom"), key == "pace"
			table += fmt.Sprintf(`, %s = "%.0fbit"`, key, c.ceiling*1e6)
			if !c.paced {
				table += ", burst = 15000" // a bucket that overflows while its class waits for others loses rate
			}
		}
		if depth > 1 && rapid.Bool().Draw(t, "nested") {
			var below string
			c.children, below = drawTree(t, c.guarantee, depth-1, ceilings, sources)
			table += ", class = [" + below + "]"
		} else {
			*sources = append(*sources, source{spec{length: rapid.SampledFrom([]int{1500, 1500, 600}).Draw(t, "length"), port: c.first}, 1})
		}
		c.last = uint16(len(*sources) - 1)
		classes = append(classes, c)
		tables += fmt.Sprintf(`{ name = "c%d-%d", match = { dport = "%[1]d-%[2]d" }, %s },`, c.first, c.last, table)
	}
	return classes, strings.TrimSuffix(tables, ",")
}

// demands returns the most that a class can send, and how much of that is sure.
// A pace is sure only up to its guarantee, and a leaf only up to what it is offered.
func (c *tree) demands() (most, sure float64) {
	if c.children == nil {
		most, sure = c.ceiling, c.offered
	}
	for _, child := range c.children {
		childMost, childSure := child.demands()
		most, sure = most+childMost, sure+childSure
	}
	if c.paced {
		sure = min(sure, c.guarantee)
	}
	return min(most, c.ceiling), min(sure, c.ceiling)
}

// pour divides a rate among classes, and reports what each gets at every depth.
func pour(mbit float64, classes []*tree, report func(c *tree, mbit float64)) {
	shares := make([]share, len(classes))
	for i, c := range classes {
		shares[i] = c.share
		shares[i].demand, _ = c.demands()
	}
	for i, got := range divide(mbit, shares) {
		report(classes[i], got)
		pour(got, classes[i].children, report)
	}
}

// backlog keeps packets of every source waiting for a time. A source's port is its index.
func (r *rig) backlog(duration time.Duration, sources ...source) {
	const waiting = 10
	for _, s := range slices.Repeat(sources, waiting) {
		r.offer(0, s.spec)
	}
	for replaced := 0; r.time < duration; r.runUntil(r.time + 5*ms) {
		for ; replaced < len(r.fates); replaced++ {
			r.offer(r.time, sources[r.fates[replaced].port].spec)
		}
	}
}

func TestGuaranteesHoldAtEveryDepth(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var sources []source
		ceilings := rapid.SampledFrom([][]string{{""}, {"", "", "pace"}, {"", "", "rate"}}).Draw(t, "ceilings")
		classes, tables := drawTree(t, 1, 3, ceilings, &sources)
		r := newRig(t, `%s = "1mbit", queue = "fifo", class = [%s]`, rapid.SampledFrom([]string{"rate", "pace"}).Draw(t, "bottleneck"), tables)
		if rapid.Bool().Draw(t, "backlogged") {
			pour(1, classes, func(c *tree, _ float64) { c.offered = c.ceiling })
			r.backlog(40*time.Second, sources...)
		} else {
			pour(1, classes, func(c *tree, fluid float64) {
				c.offered = 1.3*fluid + 0.02
				sources[c.first].mbit = c.offered
			})
			r.load(40*time.Second, sources...)
		}
		pour(1, classes, func(c *tree, fluid float64) {
			const fewPackets, oneBurst = 0.0015, 0.0035 // in the time that is measured
			got := r.mbit(5*time.Second, func(f fate) bool { return f.port >= c.first && f.port <= c.last })
			_, sure := c.demands()
			if want := min(c.guarantee, sure); got < want*0.99-fewPackets || got > c.ceiling+oneBurst {
				t.Fatalf("ports %d to %d got %.4f Mbit/s, want %.4f to %.4f, under %s", c.first, c.last, got, want, c.ceiling, tables)
			}
			// Under a ceiling, whole packets cannot fill every gap as a fluid does.
			if len(ceilings) == 1 && (got < fluid*0.99-2*fewPackets || got > fluid*1.01+2*fewPackets) {
				t.Fatalf("ports %d to %d got %.4f Mbit/s, want %.4f, under %s", c.first, c.last, got, fluid, tables)
			}
		})
	})
}

func TestAPaceKeepsEveryGapWhileItsGuaranteeIsMet(t *testing.T) {
	r := newRig(t, `pace = "1mbit", class = [{ name = "a", match = { dport = 1 }, pace = "400kbit", guarantee = "200kbit" }]`)
	r.load(10*time.Second, source{spec{length: 1500, port: 1}, 1}, source{spec{length: 1500, port: 2}, 1})
	previous := -time.Second
	for _, f := range r.fates {
		if f.port == 1 && f.verdict == Sent {
			if f.departure-previous < 30*time.Millisecond {
				t.Fatalf("%+v left %v after the one before", f, f.departure-previous)
			}
			previous = f.departure
		}
	}
}
