package daemon

import (
	"slices"
	"strings"

	"sluice/policy"
	"sluice/queue"
	"sluice/tun"
)

// shortcut is the kernel's way round a loop, for exempt packets.
type shortcut struct {
	*tun.Shortcut
	classes []int // for each that it counts, the index in the loop's policy
}

// newShortcut prepares the one for a lane's next policy. Without one, the engine exempts the same packets.
func (d *daemon) newShortcut(lane *lane, p *policy.Policy) shortcut {
	sieve := p.Sieve()
	next, err := lane.port.NewShortcut(sieve, lane.shortcut)
	if err != nil {
		d.log.Warn("exempt packets will pass through the daemon", "direction", p.Direction.String(), "reason", err)
	}
	return shortcut{next, sieve.Classes}
}

// renumbered has what is still to be collected count for the same classes of a new policy, or the nearest above them.
func (s shortcut) renumbered(from, to *policy.Policy) shortcut {
	s.classes = slices.Clone(s.classes)
	for i, class := range s.classes {
		path := from.Classes[class].Path + "/"
		for heir := range to.Classes { // parents come first
			if rest, below := strings.CutPrefix(path, to.Classes[heir].Path); below && strings.HasPrefix(rest, "/") {
				s.classes[i] = heir
			}
		}
	}
	return s
}

// chooseShortcut opens the shortcut, unless a capture must see every packet.
func (l *loop) chooseShortcut() {
	if len(l.taps) > 0 {
		l.device.port.Use(nil)
		return
	}
	// A flow that is exempt only now must not overtake its own packets, in the engine or in the device.
	l.sendDue(l.now())
	l.drain()
	l.device.port.Use(l.shortcut.Shortcut)
}

// countKept adds what the kernel has kept to the engine's counters.
func (l *loop) countKept() {
	for _, s := range [...]shortcut{l.formerShortcut, l.shortcut} {
		s.Collect(func(class int, packets, bytes int64) {
			l.engine.CountSent(s.classes[class], queue.Load{Packets: packets, Bytes: bytes})
		})
	}
	l.formerShortcut = shortcut{}
}
