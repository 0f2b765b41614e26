package queue

import "time"

// Tuning suits a fair queue to its rate.
type Tuning struct {
	target, interval time.Duration
	leastTarget      time.Duration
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
		usualRTT      = 100 * time.Millisecond
		longestTarget = 1000 * time.Hour // keeps sums of intervals far from overflow

		leastQuantum, mostQuantum = 300, 1514
	)
	packetTime := float64(mtuBytes) / bytesPerSecond * float64(time.Second)
	quantum := int64(min(max(bytesPerSecond/4096, leastQuantum), mostQuantum))
	if pieceBytes > mtuBytes {
		quantum = max(quantum, pieceBytes)
	}
	return Tuning{
		leastTarget:  time.Duration(min(1.5*packetTime, float64(longestTarget))),
		quantumBytes: quantum,
		mtuBytes:     mtuBytes,
	}.ForRTT(usualRTT)
}

// ForRTT returns the tuning for paths of about that round trip, in place of 100 ms.
func (t Tuning) ForRTT(rtt time.Duration) Tuning {
	t.target = max(t.leastTarget, rtt/20)
	t.interval = max(rtt-rtt/20+t.target, 2*t.target)
	return t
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
