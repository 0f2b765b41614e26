package stats

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestPercentilesAgreeWithSorting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		delays := rapid.SliceOfN(rapid.Int64Range(0, int64(time.Hour)), 1, 300).Draw(t, "delays")
		var halves [2]Histogram
		for i, delay := range delays {
			halves[i%2].Add(time.Duration(delay))
		}
		var h Histogram
		h.Merge(&halves[0])
		h.Merge(&halves[1])
		slices.Sort(delays)

		percent := rapid.IntRange(1, 100).Draw(t, "percent")
		want := time.Duration(delays[(percent*len(delays)+99)/100-1])
		if got := h.Percentile(float64(percent)); (got - want).Abs() > want/32 {
			t.Errorf("percentile %d is %v, want %v", percent, got, want)
		}
		if h.Count() != uint64(len(delays)) || h.Max() != time.Duration(slices.Max(delays)) {
			t.Errorf("count %d and maximum %v of %v", h.Count(), h.Max(), delays)
		}
	})
}

func TestExtremes(t *testing.T) {
	var h Histogram
	if h.Percentile(50) != 0 || h.Mean() != 0 {
		t.Error("an empty histogram reports a delay")
	}
	const century = 100 * 365 * 24 * time.Hour
	h.AddN(-time.Second, 3)
	h.Add(century)
	if h.Percentile(75) != 0 || h.Percentile(100) != century || h.Mean() != century/4 {
		t.Errorf("75th %v, 100th %v, mean %v", h.Percentile(75), h.Percentile(100), h.Mean())
	}
	if allocations := testing.AllocsPerRun(100, func() { h.Add(time.Millisecond) }); allocations != 0 {
		t.Errorf("Add allocates %v times", allocations)
	}
}
