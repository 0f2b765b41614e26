package instance

import (
	"runtime"
	"time"

	"sluice/internal/daemon/device"
	"sluice/internal/fastpath"
	"sluice/internal/packet"
	"sluice/policy"
	"sluice/shaper"
)

const (
	// readBatch bounds how long a flood can keep the loop from its calls.
	readBatch = 64
	// Up to this length, a frame is copied to a buffer of its size, so that it does not pin 64 KiB.
	longestCopiedFrame = 32 << 10
)

// loop moves the packets of one direction from the device, through the engine, and back.
type loop struct {
	port    device.Port
	framing packet.Framing
	calls   calls
	wakeups wakeups
	started time.Time

	engine   *shaper.Shaper // nil if this direction is only forwarded, and once the loop is stopping
	dryRun   bool
	incoming *shaper.Packet // the buffer for the next read
	context  packet.Context // of the frame last read

	fastPath, formerFastPath device.FastPath
	table                    *fastpath.Table // of the path in use, if any
	watched                  []watchedFlow   // as the table's flows; nil unless the busiest are wanted
	fastPathPackets          uint64

	window      *window
	captures    []*capture
	usage       []usage // collected for quotas, and not yet counted
	writeErrors uint64
	stopped     bool
}

func newLoop(port device.Port, p *policy.Policy, dryRun bool) (*loop, error) {
	l := &loop{port: port, framing: port.Framing(), started: time.Now(), dryRun: dryRun, window: new(window)}
	if p == nil {
		l.incoming = &shaper.Packet{Data: make([]byte, device.MaxFrame)}
	} else {
		l.engine, l.wakeups = shaper.New(p, shaper.Options{BoundMemory: true}), wakeupsFor(p)
		l.incoming = l.engine.NewPacket(device.MaxFrame)
		l.window.follow(l.engine.Plan())
	}
	return l, l.calls.open()
}

func (l *loop) now() time.Duration { return time.Since(l.started) }

func (l *loop) run() {
	// Never unlocked: the thread's timer is changed, so it must end with the loop.
	runtime.LockOSThread()
	sharpenTimer()
	l.chooseFastPath()
	for readable := true; !l.stopped; {
		readable = l.turn(readable)
	}
}

// turn reads, sends what is due, sleeps and serves a call. It reports whether there may be packets to read.
func (l *loop) turn(readable bool) bool {
	l.port.Beat()
	count := 0
	if readable {
		count = l.receive()
	}
	now := l.now()
	if count > 0 {
		l.wakeups.lastArrival = now
	}
	due := l.sendDue(now)
	if count < readBatch && l.wakeups.isImminent(now, due) {
		for now < due {
			now = l.now()
		}
		due = l.sendDue(now)
	}
	wake, attentive := l.wakeups.plan(now, due)
	if len(l.captures) > 0 {
		wake = min(wake, l.tendCaptures(now))
	}
	readable, called := l.wait(wake-l.now(), attentive || count == readBatch)
	if called {
		l.calls.serve()
	}
	return readable || count == readBatch // the port is to see that it is empty
}

// receive reads what the device has, and sends each packet as soon as it may go.
func (l *loop) receive() (count int) {
	for ; count < readBatch; count++ {
		frame := l.port.Read(l.incoming.Data, &l.context)
		if frame == nil {
			break
		}
		if l.engine == nil || l.dryRun {
			l.write(frame, &l.context)
		}
		if l.engine != nil {
			now := l.now()
			l.offer(now, frame)
			l.sendDue(now)
		}
	}
	return count
}

func (l *loop) offer(now time.Duration, frame []byte) {
	p := l.incoming
	if len(frame) > longestCopiedFrame {
		p.Data, l.incoming = frame, l.engine.NewPacket(device.MaxFrame)
	} else {
		p = l.engine.NewPacket(len(frame))
		copy(p.Data, frame)
	}
	p.Framing, p.Context = l.framing, l.context
	// Captures copy the frame before the engine can mark or cut it, and learn its class after.
	for _, c := range l.captures {
		c.draft(now, p)
	}
	l.engine.Offer(now, p)
	for _, c := range l.captures {
		c.keepIfWanted(l.engine.Plan(), p)
	}
}

// sendDue writes what the engine has let go, and returns when it will have more.
func (l *loop) sendDue(now time.Duration) time.Duration {
	if l.engine == nil {
		return shaper.Never
	}
	for {
		p, wake := l.engine.Next(now)
		if p == nil {
			return wake
		}
		if p.Verdict != shaper.Dropped {
			if !l.dryRun {
				l.write(p.Data, &p.Context)
			}
			l.window.observe(now, p)
		}
		if l.watched != nil {
			l.nameFlow(p)
		}
		l.engine.Release(p)
	}
}

func (l *loop) write(frame []byte, c *packet.Context) {
	if !l.port.Write(frame, c) {
		l.writeErrors++
	}
}

// stopShaping sends on all that is queued, and from then on only forwards.
func (l *loop) stopShaping() {
	if l.engine != nil {
		now := l.now()
		l.engine.Flush(now)
		l.sendDue(now)
		l.collectUsage()
		l.engine = nil
	}
	for _, c := range l.captures {
		c.end()
	}
	l.captures = nil
}

// stop forwards what was steered before steering was paused, and ends the loop.
func (l *loop) stop() {
	l.drain()
	l.stopped = true
}

// drain receives until the device is empty.
func (l *loop) drain() {
	const longestDrain = 200 * time.Millisecond // under a flood it never is
	for deadline := l.now() + longestDrain; l.now() < deadline; {
		if l.receive() < readBatch {
			break
		}
	}
}
