package lab

import (
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	delayLineFrames = 4096 // in flight each way: 15 ms at 3 Gbit/s
	largestFrame    = 1500 + 18
)

// ConnectDelayed joins two hosts with an Ethernet link that takes oneWay to
// cross. It is a pair of TAP devices without offloads, so it needs no netem,
// and is good for a few hundred Mbit/s.
func ConnectDelayed(a, b End, oneWay time.Duration) error {
	var carriers sync.WaitGroup
	a.Host.lab.onClose(carriers.Wait)
	var taps [2]*os.File
	for i, end := range []End{a, b} {
		tap, err := Open(end.Host, func() (*os.File, error) { return openTAP(end.Dev) })
		if err != nil {
			return fmt.Errorf("create %s in %s: %w", end.Dev, end.Host.Name, err)
		}
		a.Host.lab.onClose(func() { _ = tap.Close() })
		taps[i] = tap
	}
	carriers.Go(func() { carry(taps[0], taps[1], oneWay) })
	carriers.Go(func() { carry(taps[1], taps[0], oneWay) })
	return bringUp(a, b)
}

func openTAP(dev string) (*os.File, error) {
	request, err := unix.NewIfreq(dev)
	if err != nil {
		return nil, err
	}
	request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI)
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), dev), nil
}

// carry copies frames, each after the delay, until from is closed.
func carry(from, to *os.File, delay time.Duration) {
	type frame struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan frame, delayLineFrames)
	go func() {
		defer close(inFlight)
		// Two spare buffers: the one being read and the one being written.
		buffers := make([][largestFrame]byte, delayLineFrames+2)
		for i := 0; ; i = (i + 1) % len(buffers) {
			n, err := from.Read(buffers[i][:])
			if err != nil {
				return
			}
			inFlight <- frame{buffers[i][:n], time.Now().Add(delay)}
		}
	}()
	for f := range inFlight {
		sleepUntil(f.due)
		_, _ = to.Write(f.data) // A link that is down loses frames, as a cable would.
	}
}

// sleepUntil wakes within about 60 µs of t, where time.Sleep can be a millisecond late.
func sleepUntil(t time.Time) {
	for wait := time.Until(t); wait > 0; wait = time.Until(t) {
		span := unix.NsecToTimespec(wait.Nanoseconds())
		_ = unix.Nanosleep(&span, nil) // Interrupted sleeps go round again.
	}
}
