package fit

import (
	"errors"
	"fmt"
	"sort"
	"time"

	"sluice/policy"
	"sluice/shaper"
)

// RateForDelay returns the least rate at which no packet waits more than maxDelay
// in a FIFO queue, and the most that then waits. The envelope gives an estimate,
// and the engine has the last word, since it rounds to nanoseconds and lets large packets leave on credit.
func (t *Trace) RateForDelay(burst policy.Size, maxDelay time.Duration) (rate policy.Rate, backlog policy.Size, err error) {
	rate, _ = t.leastRate(burst, maxDelay)
	serves := func(count int64) bool {
		candidate := rate
		candidate.Count = count
		peak, inTime, failure := t.queue(candidate, burst, maxDelay)
		if err = errors.Join(err, failure); inTime {
			backlog = policy.Size{Count: peak, Packets: burst.Packets}
		}
		return inTime || failure != nil
	}

	// Widen from the estimate until the answer lies in (low, high]. The last rate that serves is the least.
	low, high := rate.Count-1, rate.Count
	for step := int64(1); !serves(high); step *= 16 {
		if high == highestCount {
			return rate, backlog, fmt.Errorf("no rate keeps the delay within %v; allow more, or a larger --burst", maxDelay)
		}
		low, high = high, min(high+step, highestCount)
	}
	for step := int64(1); low > 0 && serves(low); step *= 16 {
		low, high = max(low-step, 0), low
	}
	rate.Count = low + 1 + int64(sort.Search(int(high-low-1), func(i int) bool { return serves(low + 1 + int64(i)) }))
	return rate, backlog, err
}

// queue runs the trace through the engine, until a packet is late.
func (t *Trace) queue(rate policy.Rate, burst policy.Size, maxDelay time.Duration) (peak int64, inTime bool, err error) {
	var config policy.Config
	for key, value := range map[string]string{"rate": rate.String(), "burst": burst.String(), "queue": "fifo", "limit": fmt.Sprint(int64(1) << 40)} {
		err = errors.Join(err, config.Set(policy.Egress, key, value))
	}
	const mtu = 1500
	resolved, invalid := config.Resolve(policy.Egress, mtu)
	if err = errors.Join(err, invalid); err != nil {
		return 0, false, err
	}
	engine := shaper.New(resolved, shaper.Options{})

	var waiting int64
	wake := shaper.Never
	collect := func(now time.Duration) (inTime bool) {
		for {
			var p *shaper.Packet
			if p, wake = engine.Next(now); p == nil {
				return true
			}
			if p.Departure-p.Arrival > maxDelay {
				return false
			}
			waiting -= int64(p.Cost)
			engine.Release(p)
		}
	}
	runUntil := func(end time.Duration) (inTime bool) {
		for wake <= end {
			if !collect(wake) {
				return false
			}
		}
		return true
	}
	for c := t.pass(rate.Packets); c.next(); peak = max(peak, waiting) {
		if !runUntil(c.at) {
			return 0, false, nil
		}
		// A packet captured up to its version is charged its original length.
		p := engine.NewPacket(1)
		p.Data[0], p.WireLength = 4<<4, int(c.cost)
		waiting += c.cost
		if engine.Offer(c.at, p); !collect(c.at) {
			return 0, false, nil
		}
	}
	return peak, runUntil(t.Duration+maxDelay) && waiting == 0, nil
}
