//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"sluice/internal/lab"
)

const (
	// Two streams at this rate exceed every policy, yet spare the CPU while no daemon runs.
	streamCeiling = 15e6
	probeGap      = 10 * time.Millisecond
	expedited     = 46 // the DSCP that one policy exempts, so that reloads also load eBPF programs
	// revivalPatience allows for a retransmission timer that has backed off.
	revivalPatience = 30 * time.Second
)

// traffic is what crosses the router: each way, a stream over each IP version and a probe; and UDP that heeds no loss.
type traffic struct {
	began   time.Time
	streams []*lab.Stream
	probes  []*lab.Receiver

	senders      int
	stopSenders  context.CancelFunc
	senderErrors chan error
}

func startTraffic(ctx context.Context, row *lab.Row) (*traffic, error) {
	t := &traffic{began: time.Now(), senderErrors: make(chan error, 3)}
	ctx, t.stopSenders = context.WithCancel(ctx)
	for _, direction := range []struct {
		from, to *lab.Host
		v4, v6   netip.Addr
	}{{row.Client, row.Server, lab.Server4, lab.Server6}, {row.Server, row.Client, lab.Client4, lab.Client6}} {
		probe, err := direction.to.Receive(direction.v4, 0)
		if err != nil {
			return nil, err
		}
		t.probes = append(t.probes, probe)
		t.send(ctx, lab.UDP{From: direction.from, To: probe.Address, Length: 64, Gap: probeGap})
		for _, address := range []netip.Addr{direction.v4, direction.v6} {
			stream, err := lab.TCP{From: direction.from, To: direction.to, Address: address, Ceiling: streamCeiling}.Start()
			if err != nil {
				return nil, err
			}
			t.streams = append(t.streams, stream)
		}
	}
	sink, err := row.Server.Sink(lab.Server4)
	if err != nil {
		return nil, err
	}
	t.send(ctx, lab.UDP{From: row.Client, To: sink, Length: 1200, Segments: 4, DSCP: expedited, Gap: lab.GapAt(5e6, 1200)})
	return t, nil
}

func (t *traffic) send(ctx context.Context, datagrams lab.UDP) {
	datagrams.Duration, datagrams.Persist = 2*longestRun, true
	t.senders++
	go func() {
		_, err := datagrams.Send(ctx)
		t.senderErrors <- err
	}()
}

// finish ends the traffic and judges what arrived.
func (t *traffic) finish(downs []interval) []finding {
	streams := t.finishStreams()
	run := interval{t.began, time.Now()}
	t.stopSenders()
	var err error
	for range t.senders {
		err = errors.Join(err, <-t.senderErrors)
	}
	var outage interval
	var longest time.Duration
	for _, probe := range t.probes {
		if gap, length := longestSilence(run, probe.Datagrams(), downs); length > longest {
			outage, longest = gap, length
		}
	}
	text := fmt.Sprintf("the longest was %v, at %v of %v", longest.Round(time.Millisecond),
		outage.from.Sub(run.from).Round(time.Second), run.length().Round(time.Second))
	return []finding{streams, finding{"outages", text, longest > longestOutage}.unless(err)}
}

func (t *traffic) finishStreams() finding {
	var bytes int64
	var failures error
	for _, stream := range t.streams {
		before := stream.Progress().Bytes
		if !lab.Eventually(revivalPatience, func() bool { return stream.Progress().Bytes > before }) {
			failures = errors.Join(failures, fmt.Errorf("one stalled after %d bytes", before))
		}
		transfer, err := stream.Stop()
		bytes, failures = bytes+transfer.Bytes, errors.Join(failures, err)
	}
	return finding{"streams", fmt.Sprintf("%d MB checked in %d connections", bytes/1e6, len(t.streams)), false}.unless(failures)
}
