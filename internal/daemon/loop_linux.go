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
	// readBatch bounds how long a flood can keep the loop from its mailbox.
	readBatch = 64
	// Up to this length, a frame is copied to a buffer of its size, so that it does not pin 64 KiB.
	longestCopiedFrame = 32 << 10
)

// loop moves the packets of one direction from the device, through the engine, and back.
type loop struct {
	device  device
	mailbox mailbox
	rhythm  rhythm
	started time.Time
	framing packet.Framing

	policy   *policy.Policy // nil if this direction is only forwarded
	engine   *shaper.Shaper // likewise, and once the loop is stopping
	dryRun   bool
	incoming *shaper.Packet // the buffer for the next read

	shortcut, formerShortcut shortcut

	window  *window
	taps    []*tap
	stopped bool
}

func newLoop(port *tun.Port, p *policy.Policy, dryRun bool) (*loop, error) {
	l := &loop{device: device{port: port}, started: time.Now(), framing: framingOf(port), policy: p, dryRun: dryRun}
	l.incoming = &shaper.Packet{Data: make([]byte, tun.MaxFrame)}
	if p != nil {
		l.engine, l.window = shaper.New(p, shaper.Options{BoundMemory: true}), newWindow(p)
		l.incoming, l.rhythm = l.engine.NewPacket(tun.MaxFrame), rhythmFor(p)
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
	l.chooseShortcut()

	for readable := true; !l.stopped; {
		l.device.port.Beat()
		count := 0
		if readable {
			count = l.receive()
		}
		now := l.now()
		if count > 0 {
			l.rhythm.lastArrival = now
		}
		due := l.sendDue(now)
		if count < readBatch && l.rhythm.isImminent(now, due) {
			for now < due {
				now = l.now()
			}
			due = l.sendDue(now)
		}
		wake, attentive := l.rhythm.plan(now, due)
		for _, t := range l.taps {
			wake = min(wake, t.flushIfOld(now))
		}
		readable = l.pause(wake-l.now(), attentive || count == readBatch)
	}
}

// pause sleeps, does what was posted meanwhile, and reports whether there may be packets to read.
func (l *loop) pause(timeout time.Duration, attentive bool) bool {
	readable, rang := l.device.wait(timeout, l.mailbox.bell, attentive)
	if rang {
		l.mailbox.deliver(l)
	}
	return readable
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
func (l *loop) update(p *policy.Policy, next shortcut) {
	now := l.now()
	l.sendDue(now)
	l.countKept()
	l.engine.Update(now, p)
	l.window.renumber(l.policy, p)
	l.formerShortcut, l.shortcut = l.shortcut.renumbered(l.policy, p), next
	l.policy, l.rhythm = p, rhythmFor(p)
	for _, t := range l.taps {
		t.follow(p)
	}
	l.chooseShortcut()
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
