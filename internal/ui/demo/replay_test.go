package demo

import (
	"math"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

func TestEachTreatmentInVirtualTime(t *testing.T) {
	// Of 3,334 packets, the bucket pays for 614,400 bytes and two seconds at the rate.
	const excess = 3334 - (614_400+2_499_750)/packetLength
	for _, s := range streamScenes {
		o, err := virtualNetwork{}.stream(t.Context(), s)
		if err != nil {
			t.Fatal(err)
		}
		if math.Abs(o.rate()/rateSet-1) > 0.001 {
			t.Errorf("%s: %v bit/s", s.name, o.rate())
		}
		burst := heights(o.unmarked)[5] > 0.9*chartRows*eighths
		right := map[string]bool{
			"drop":  burst && o.dropped == excess && len(o.marked) == 0 && o.delay() == 0,
			"mark":  burst && o.dropped == 0 && len(o.marked) == excess && o.delay() == 0,
			"queue": burst && o.dropped < excess && o.delay() > 95*time.Millisecond,
			"pace":  !burst && o.dropped > excess && o.delay() > 95*time.Millisecond,
		}
		if !right[s.name] {
			t.Errorf("%s: burst %v, %d dropped, %d marked, delay %v", s.name, burst, o.dropped, len(o.marked), o.delay())
		}
	}
}

func TestReplaySaysWhyAndFitsATerminal(t *testing.T) {
	var out strings.Builder
	if err := replay(t.Context(), &out, "no reason"); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(out.String(), "cannot run live here: no reason.") {
		t.Errorf("no reason given:\n%s", &out)
	}
	for line := range strings.Lines(out.String()) {
		if utf8.RuneCountInString(line) > 80 {
			t.Errorf("too wide: %s", line)
		}
	}
	t.Log("\n" + out.String())
}
