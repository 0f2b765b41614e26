package policy

import (
	"fmt"
	"strings"
	"testing"
)

func TestAPolicyBuiltByHand(t *testing.T) {
	rate := BitsPerSecond(1e6)
	for _, c := range []struct {
		change func(*Class)
		want   string
	}{
		{func(*Class) {}, ""},
		{func(c *Class) { c.Priority, c.Each, c.Fairness, c.Fair = 9, 9, 9, true }, ""},
		{func(c *Class) { *c = Class{Weight: 1, Meter: c.Meter} }, ""},
		{func(c *Class) { c.Weight = 0 }, "Weight is 0"},
		{func(c *Class) { c.Parent = 0 }, "Parent is 0"},
		{func(c *Class) { c.Parent, c.Drain = 7, Rate{} }, "Parent is 7"},
		{func(c *Class) { c.Leaf = false }, "set Leaf"},
		{func(c *Class) { c.Meter.Rate.Per = 0 }, "Meter.Rate is 1000000 in every 0s"},
		{func(c *Class) { c.Pace = Rate{Count: 5} }, "Pace is 5 in every 0s"},
		{func(c *Class) { c.Meter.Kind = 40 }, "MeterKind(40)"},
		{func(c *Class) { c.Meter.Kind, c.Meter.Burst = FixedWindow, 0 }, "set Meter.Burst"},
	} {
		p := &Policy{MTU: 1500, Classes: []Class{{Parent: -1, Leaf: true, Weight: 1, Waits: true, Drain: rate, Meter: Meter{Rate: rate, Burst: 3000}}}}
		c.change(&p.Classes[0])
		_, live := p.CheckLive()
		for _, err := range []error{p.Validate(), live} {
			if (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("%vgives %v, want %q", p, err, c.want)
			}
		}
		if text := p.String(); !strings.Contains(text, "3000 bytes") && !strings.Contains(text, "fixed-window") {
			t.Errorf("it is printed as %s", text)
		}
	}
	if new(Policy).Validate() == nil {
		t.Error("a policy without classes passes")
	}
	for _, text := range examples(t) {
		if err := mustResolve(t, text).Validate(); err != nil {
			t.Error(err)
		}
	}
}

func TestValuesOutOfRangeArePrinted(t *testing.T) {
	for value, want := range map[fmt.Stringer]string{
		Rate{Count: 5}: "5 bytes in 0s", Rate{Count: 1, Per: -1, Packets: true}: "1 packet in -1ns",
		Direction(2): "Direction(2)", MeterKind(7): "MeterKind(7)", Colour(3): "Colour(3)", DSCP(64): "64",
	} {
		if got := value.String(); got != want {
			t.Errorf("%#v is printed as %q, want %q", value, got, want)
		}
	}
}
