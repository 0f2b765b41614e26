package queue

import "time"

// Tuning suits a fair queue to its rate.
type Tuning struct {
	target, interval time.Duration
	quantumBytes     int64
	mtuBytes         int64
	byPackets        bool
}

// Tune follows Linux's CAKE: on a slow link, one packet's time must not count as
// a standing queue, and turns are short. A caller that removes super-packets
// passes the most that it sends at once as pieceBytes, since a shorter turn
// would only make the queue go round and round.
func Tune(bytesPerSecond float64, mtuBytes, pieceBytes int64) Tuning {
	const (
		usualTarget   = 5 * time.Millisecond
		usualInterval = 100 * time.Millisecond
		longestTarget = 1000 * time.Hour // keeps sums of intervals far from overflow

		leastQuantum, mostQuantum = 300, 1514
	)
	packetTime := float64(mtuBytes) / bytesPerSecond * float64(time.Second)
	target := max(time.Duration(min(1.5*packetTime, float64(longestTarget))), usualTarget)
	quantum := int64(min(max(bytesPerSecond/4096, leastQuantum), mostQuantum))
	if pieceBytes > mtuBytes {
		quantum = max(quantum, pieceBytes)
	}
	return Tuning{
		target:       target,
		interval:     max(usualInterval-usualTarget+target, 2*target),
		quantumBytes: quantum,
		mtuBytes:     mtuBytes,
	}
}

// ByPackets returns the tuning for a rate that counts packets: each weighs as much as a full one.
func (t Tuning) ByPackets() Tuning {
	t.byPackets = true
	return t
}

func (t *Tuning) weigh(load Load) (bytes int64) {
	if t.byPackets {
		return load.Packets * t.mtuBytes
	}
	return load.Bytes
}
