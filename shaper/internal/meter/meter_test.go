package meter

import (
	"strings"
	"testing"
	"time"

	"sluice/policy"
)

func TestThreeColourMetersOnAWorkedExample(t *testing.T) {
	seconds := []time.Duration{0, 0, 0, 0, 0, 1, 1, 3, 3, 3, 3}
	lengths := []int64{1000, 500, 1000, 1000, 1, 1000, 1000, 500, 1500, 1500, 500}
	const arrives = "GGGGGYGRGGG"
	for _, c := range []struct {
		kind         policy.MeterKind
		excessRate   int64
		blind, aware string
	}{
		{policy.SrTCM, 0, "GGYYRGRGRRG", "GGYYRRGRGRY"},
		{policy.TrTCM, 2000, "GGRRYGYGYRR", "GGRRYYGRGRY"},
		{policy.RFC4115, 500, "GGYYRGRGYRG", "GGYYRRGRGYR"},
	} {
		for incoming, want := range map[string]string{strings.Repeat("G", len(arrives)): c.blind, arrives: c.aware} {
			m := New(policy.Meter{Kind: c.kind, Rate: policy.BitsPerSecond(8000), Burst: 1500, ExcessRate: policy.BitsPerSecond(8 * c.excessRate), ExcessBurst: 2000})
			var l Level
			got := ""
			for i, length := range lengths {
				m.Refill(&l, seconds[i]*time.Second, nil)
				colour := m.Judge(&l, length, policy.Colour(strings.IndexByte("GYR", incoming[i])))
				m.Pay(&l, length, colour, nil)
				got += "GYR"[colour : colour+1]
			}
			if got != want {
				t.Errorf("%v on %s gives %s, want %s", c.kind, incoming, got, want)
			}
		}
	}
}
