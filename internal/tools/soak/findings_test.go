//go:build linux

package main

import (
	"testing"
	"time"

	"sluice/internal/lab"
)

func TestASilenceLeavesOutOnlyTheTimeThatTheLinkWasDown(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	for name, c := range map[string]struct {
		arrivals []int64
		downs    []interval
		want     time.Duration
	}{
		"nothing arrives":     {want: 10},
		"at the start":        {arrivals: []int64{7, 9}, want: 7},
		"at the end":          {arrivals: []int64{1, 2}, want: 8},
		"around a flap":       {arrivals: []int64{1, 9}, downs: []interval{{at(2), at(5)}}, want: 5},
		"beginning in a flap": {arrivals: []int64{2, 9}, downs: []interval{{at(1), at(3)}}, want: 6},
		"apart from a flap":   {arrivals: []int64{3, 9}, downs: []interval{{at(1), at(2)}}, want: 6},
	} {
		var datagrams []lab.Datagram
		for _, second := range c.arrivals {
			datagrams = append(datagrams, lab.Datagram{Arrived: at(second)})
		}
		if _, got := longestSilence(interval{at(0), at(10)}, datagrams, c.downs); got != c.want*time.Second {
			t.Errorf("%s: got %v, want %v", name, got, c.want*time.Second)
		}
	}
}

func TestALeakFailsButWarmingUpDoesNot(t *testing.T) {
	var leaking, warming []lab.Usage
	for second := range 400 {
		leaking = append(leaking, lab.Usage{Resident: uint64(20e6 + second*12e3), Descriptors: 20 + second/200})
		warming = append(warming, lab.Usage{Resident: uint64(20e6 + min(second, 90)*1e5), Descriptors: 20 + second%3})
	}
	for _, judge := range []func([]lab.Usage) finding{judgeMemory, judgeDescriptors} {
		if leak, warmUp := judge(leaking), judge(warming); !leak.failed || warmUp.failed {
			t.Errorf("a leak gives %q, and warming up %q", leak, warmUp)
		}
	}
}
