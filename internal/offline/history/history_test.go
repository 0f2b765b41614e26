package history

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"sluice/internal/lab/labtest"
	"sluice/policy"
	"sluice/shaper"
)

func TestAPeakIsTheMostInAWindowOfSeveralPackets(t *testing.T) {
	const window, slot = 10 * time.Millisecond, time.Millisecond
	rapid.Check(t, func(t *rapid.T) {
		var meter peakMeter
		times := []time.Duration{}
		var now time.Duration
		for _, gap := range rapid.SliceOf(rapid.Int64Range(0, int64(12*slot))).Draw(t, "gaps") {
			now += time.Duration(gap)
			times = slices.DeleteFunc(append(times, now), func(at time.Duration) bool { return at < now.Truncate(slot)+slot-window })
			want := int64(100 * len(times))
			if len(times) < SeveralPackets {
				want = 0
			}
			if got := meter.add(now, window, 100); got != want {
				t.Fatalf("at %v: got %d, want %d", now, got, want)
			}
		}
	})
}

func historyOf(t *testing.T, classes, maxBins int) *History {
	var keys strings.Builder
	for i := range classes {
		fmt.Fprintf(&keys, `{name = "c%d", match = {dport = %d}},`, i, i+1)
	}
	config := labtest.Must(policy.Parse("test", []byte(`egress = {rate = "1gbit", class = [`+keys.String()+"]}")))(t)
	engine := shaper.New(labtest.Must(config.Resolve(policy.Egress, 1500))(t), shaper.Options{})
	return New(engine, func(int) (policy.Rate, bool) { return policy.Rate{}, false }, maxBins)
}

func TestInACrowdOnlyBusyClassesKeepFineBins(t *testing.T) {
	const classes, maxBins = 2000, 64
	h := historyOf(t, classes, maxBins)
	for i := range 50 * classes {
		h.Arrive(time.Duration(i)*time.Millisecond, 2+i%(classes-1), 100)
		h.Arrive(time.Duration(i)*time.Millisecond, 1, 100)
	}
	bins := 0
	for _, s := range h.Series[1 : classes+1] {
		bins += len(s.Bins)
	}
	if busy := len(h.Series[1].Bins); bins > crowdBinsFactor*maxBins || busy < leastClassBins/2 {
		t.Errorf("the classes have %d bins, and the busy one %d", bins, busy)
	}
}

func TestManyClassesShareTheirBins(t *testing.T) {
	const classes = 300
	h := historyOf(t, classes, 512)
	for i := range 1000 * classes {
		h.Arrive(time.Duration(i)*time.Millisecond, 1+i/1000, 100)
	}
	bins := 0
	for _, s := range h.Series[1 : classes+1] {
		bins += len(s.Bins)
	}
	if bins > classBinsFactor*512 || bins < classes*leastClassBins/2 {
		t.Errorf("the classes have %d bins", bins)
	}
}
