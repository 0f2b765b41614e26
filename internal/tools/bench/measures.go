//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"sluice/policy"
)

// A bitRate is in bit/s.
type bitRate int64

const (
	kbit      bitRate = 1000
	mbit              = 1000 * kbit
	gbit              = 1000 * mbit
	unlimited         = 100 * gbit // above what any contender reaches
)

func (r bitRate) String() string { return policy.BitsPerSecond(int64(r)).String() }

// short is for a measure's name, as in 100M.
func (r bitRate) short() string { return strings.NewReplacer(" ", "", "bit/s", "").Replace(r.String()) }

// A measure is one kind of trial, and the figures that it yields.
type measure struct {
	name string
	setting
	far     bool     // on the long path
	omit    []string // kinds of contender that take part only if asked for by name
	rounds  int
	figures []figure
	run     func(context.Context, *trial) ([]float64, error)
}

const steadyRounds, noisyRounds = 3, 5

// A figure is one row of the tables.
type figure struct {
	title, unit string
	better      direction
	reference   string // the kind of contender that ratios refer to; empty for no ratio
	targets     []target
}

type direction int

const (
	higher direction = iota
	lower
	nearerZero
)

// A target bounds Sluice's median, or its ratio to the reference, from the figure's worse side.
type target struct {
	bound float64
	ratio bool
}

func absolute(bound float64) target { return target{bound, false} }
func ratio(bound float64) target    { return target{bound, true} }

var allKernelShapers = []string{tbf, htb, cake, fqCodel}

func allMeasures() (all []measure) {
	for _, rate := range []bitRate{64 * kbit, 10 * mbit, gbit, 5 * gbit} {
		all = append(all, rateMeasure("TCP", rate, tcpRateError), rateMeasure("UDP", rate, udpRateError))
	}
	for _, rate := range []bitRate{20 * mbit, 100 * mbit, 2 * gbit} {
		all = append(all, measure{
			name: "goodput-" + rate.short(), setting: setting{rate: rate}, omit: []string{plain, htb, fqCodel, none}, rounds: steadyRounds, run: goodputError,
			figures: []figure{{"iperf3 goodput against ideal, " + rate.String(), "%", nearerZero, "", []target{absolute(1)}}},
		})
	}
	all = append(all, measure{
		name: "top", setting: setting{rate: unlimited}, rounds: noisyRounds, run: topThroughput,
		figures: []figure{{"Top single-flow TCP throughput", "Gbit/s", higher, tbf, []target{ratio(0.85)}}},
	}, measure{
		name: "exempt", setting: setting{rate: 10 * mbit, exempt: true}, omit: allKernelShapers, rounds: steadyRounds, run: topThroughput,
		figures: []figure{{"Throughput of an exempt class", "Gbit/s", higher, none, nil}},
	}, measure{
		name: "small", setting: setting{rate: unlimited}, rounds: noisyRounds, run: smallPackets,
		figures: []figure{{"64-byte packets delivered", "kpps", higher, tbf, []target{ratio(0.85)}}},
	}, measure{
		name: "pacing", setting: setting{rate: 10 * mbit, paced: true}, omit: []string{none}, rounds: noisyRounds, run: gapError,
		figures: []figure{{"Gap error pacing at 10 Mbit/s, 99th percentile", "µs", lower, tbf, []target{ratio(1)}}},
	}, measure{
		name: "idle", setting: setting{rate: 100 * mbit}, rounds: noisyRounds, run: idlePing,
		figures: []figure{{"Ping on an idle link", "ms", lower, none, []target{ratio(2.5)}}},
	})
	all = slices.Concat(all, loadMeasures(), aqmMeasures())
	return append(all, measure{
		name: "hosts", setting: setting{rate: 100 * mbit}, omit: []string{htb, none}, rounds: steadyRounds, run: hostShares,
		figures: []figure{{"Share of a host with 16 flows against a host with one", "×", lower, "", []target{absolute(1.02)}}},
	}, measure{
		name: "cpu-idle", setting: setting{rate: gbit}, omit: append([]string{plain, none}, allKernelShapers...), rounds: steadyRounds, run: daemonShare,
		figures: []figure{{"Daemon's share of a core, idle", "%", lower, "", []target{absolute(0.2)}}},
	}, cpuMeasure(100*mbit, 8), cpuMeasure(gbit, 20))
}

func rateMeasure(protocol string, rate bitRate, run func(context.Context, *trial) ([]float64, error)) measure {
	omit := []string{fqCodel, none}
	if protocol == "TCP" && rate < mbit {
		omit = append(omit, htb) // It sends super-packets whole, and one outlasts the window.
	}
	return measure{
		name: fmt.Sprintf("rate-%s-%s", protocol, rate.short()), setting: setting{rate: rate}, omit: omit, rounds: steadyRounds, run: run,
		figures: []figure{{fmt.Sprintf("Rate error, %s at %v", protocol, rate), "%", nearerZero, "", []target{absolute(0.5)}}},
	}
}

func loadMeasures() []measure {
	load := func(name string, rate bitRate, congestion, where string, warmUp time.Duration) measure {
		return measure{
			name: "load-" + name, setting: setting{rate: rate}, omit: []string{plain, htb, none}, rounds: steadyRounds, run: pingUnderLoad(congestion, warmUp),
			figures: []figure{
				{"Ping beside four " + where, "ms", lower, tbf, nil},
				{"Goodput of four " + where, "Mbit/s", higher, tbf, nil},
			},
		}
	}
	headline := load("100M", 100*mbit, "cubic", "CUBIC flows, 100 Mbit/s", time.Second)
	headline.omit = []string{none}
	headline.figures[0].targets = []target{absolute(1), ratio(1.0 / 50)}
	headline.figures[1].targets = []target{ratio(0.97)}
	far := load("30ms", 100*mbit, "cubic", "CUBIC flows, 100 Mbit/s, 30 ms path", 3*time.Second)
	far.far = true
	return []measure{
		load("10M", 10*mbit, "cubic", "CUBIC flows, 10 Mbit/s", time.Second),
		headline,
		load("1G", gbit, "cubic", "CUBIC flows, 1 Gbit/s", time.Second),
		load("BBR", 100*mbit, "bbr", "BBR flows, 100 Mbit/s", time.Second),
		far,
	}
}

func cpuMeasure(rate bitRate, share float64) measure {
	return measure{
		name: "cpu-" + rate.short(), setting: setting{rate: rate}, omit: []string{none}, rounds: noisyRounds, run: sharesUnderOneFlow,
		figures: []figure{
			{"Daemon's share of a core, " + rate.String(), "%", lower, "", []target{absolute(share)}},
			{"Whole machine's CPU, " + rate.String(), "% of a core", lower, tbf, nil},
		},
	}
}
