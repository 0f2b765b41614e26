package shaper

import (
	"strings"
	"testing"

	"sluice/policy"
)

func wantPanic(t *testing.T, want string, do func()) {
	t.Helper()
	defer func() {
		if got, _ := recover().(string); !strings.Contains(got, want) {
			t.Errorf("the panic was %q, want %q", got, want)
		}
	}()
	do()
}

func TestNoMistakeGivesOneBufferToTwoPackets(t *testing.T) {
	s := New(egress(t, `rate = "1mbit"`), Options{})
	p := s.NewPacket(100)
	s.Release(p)
	s.Release(p)
	wantPanic(t, "after its Release", func() { s.Offer(0, p) })
	first, second := s.NewPacket(100), s.NewPacket(100)
	if first == second {
		t.Fatal("a packet that was released twice was handed out twice")
	}
	s.Offer(0, first)
	wantPanic(t, "before Next", func() { s.Release(first) })
}

func TestAPolicyBuiltByHandRunsOrSaysWhatItLacks(t *testing.T) {
	rate := policy.BitsPerSecond(8000)
	p := &policy.Policy{MTU: 1500, Classes: []policy.Class{{
		Parent: -1, Leaf: true, Waits: true, Drain: rate, Meter: policy.Meter{Rate: rate, Burst: 1000}, Limit: policy.Size{Count: 1000},
	}}}
	wantPanic(t, "Weight is 0", func() { New(p, Options{}) })
	p.Classes[0].Weight = 1
	r := &rig{Shaper: New(p, Options{}), t: t}
	r.offer(0, spec{length: 1000})
	r.offer(0, spec{length: 1000})
	if got := r.finish()[1].departure; got != 1e9 {
		t.Errorf("the second packet left at %v", got)
	}
}
