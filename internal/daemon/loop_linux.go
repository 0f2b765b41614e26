package daemon

import (
	"runtime"
	"time"

	"sluice/internal/packet"
	"sluice/policy"
	"sluice/shaper"
	"sluice/tun"
)

const (
	// beatInterval is the longest sleep, well inside what the steering program takes for a hang.
	beatInterval = 200 * time.Millisecond
	// readBatch bounds how long a flood can keep the loop from its mailbox.
	readBatch = 64
	// Up to this length, a frame is copied to a buffer of its size, so that it does not pin 64 KiB.
	longestCopiedFrame = 32 << 10
)

// loop moves the packets of one direction from the device, through the engine, and back.
type loop struct {
	device  device
	mailbox mailbox
	started time.Time
	framing packet.Framing

	policy   *policy.Policy // nil if this direction is only forwarded
	engine   *shaper.Shaper // likewise, and once the loop is stopping
	dryRun   bool
	incoming *shaper.Packet // the buffer for the next read

	window  *window
	taps    []*tap
	stopped bool
}

func newLoop(port *tun.Port, p *policy.Policy, dryRun bool) (*loop, error) {
	l := &loop{device: device{port: port}, started: time.Now(), framing: framingOf(port), policy: p, dryRun: dryRun}
	l.incoming = &shaper.Packet{Data: make([]byte, tun.MaxFrame)}
	if p != nil {
		l.engine, l.window = shaper.New(p, shaper.Options{BoundMemory: true}), newWindow(p)
		l.incoming = l.engine.NewPacket(tun.MaxFrame)
	}
	return l, l.mailbox.open()
}

func framingOf(port *tun.Port) packet.Framing {
	switch {
	case port.Virtio && port.Ethernet:
		return packet.VirtioEthernet
	case port.Virtio:
		return packet.VirtioIP
	case port.Ethernet:
		return packet.Ethernet
	}
	return packet.IP
}

func (l *loop) now() time.Duration { return time.Since(l.started) }

func (l *loop) run() {
	// Never unlocked: the thread's timer is changed, so it must end with the loop.
	runtime.LockOSThread()
	sharpenTimer()
	defer l.mailbox.close()

	for readable := true; !l.stopped; {
		l.device.port.Beat()
		if readable {
			l.receive()
		}
		now := l.now()
		wake := min(l.sendDue(now), now+beatInterval)
		for _, t := range l.taps {
			wake = min(wake, t.flushIfOld(now))
		}
		var mail bool
		if readable, mail = l.device.wait(wake-l.now(), l.mailbox.bell); mail {
			l.mailbox.deliver(l)
		}
	}
}

// receive reads what the device has, and sends each packet as soon as it may go.
func (l *loop) receive() (count int) {
	for ; count < readBatch; count++ {
		frame := l.device.read(l.incoming.Data)
		if frame == nil {
			break
		}
		if l.engine == nil || l.dryRun {
			l.device.write(frame)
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
		p.Data, l.incoming = frame, l.engine.NewPacket(tun.MaxFrame)
	} else {
		p = l.engine.NewPacket(len(frame))
		copy(p.Data, frame)
	}
	p.Framing = l.framing
	// Taps copy the frame before the engine can mark or cut it, and learn its class after.
	for _, t := range l.taps {
		t.draft(now, p.Data)
	}
	l.engine.Offer(now, p)
	for _, t := range l.taps {
		t.keepIfWanted(p)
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
				l.device.write(p.Data)
			}
			l.window.observe(now, p)
		}
		l.engine.Release(p)
	}
}

// update changes the policy, and with it the numbers of the classes.
func (l *loop) update(p *policy.Policy) {
	now := l.now()
	l.sendDue(now)
	l.engine.Update(now, p)
	l.window.renumber(l.policy, p)
	l.policy = p
	for _, t := range l.taps {
		t.follow(p)
	}
}

// stopShaping sends on all that is queued, and from then on only forwards.
func (l *loop) stopShaping() {
	if l.engine != nil {
		now := l.now()
		l.engine.Flush(now)
		l.sendDue(now)
		l.engine = nil
	}
	for _, t := range l.taps {
		t.end()
	}
	l.taps = nil
}

// stop forwards what was steered before steering was paused, and ends the loop.
func (l *loop) stop() {
	const longestDrain = 200 * time.Millisecond // a test interface has no pause, so its traffic may never end
	for deadline := l.now() + longestDrain; l.now() < deadline; {
		if l.receive() == 0 {
			break
		}
	}
	l.stopped = true
}
