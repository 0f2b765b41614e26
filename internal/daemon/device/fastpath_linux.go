package device

import (
	"sluice/queue"
	"sluice/shaper"
	"sluice/tun"
)

// exemptPath leaves the packets of exempt classes in the kernel.
type exemptPath struct {
	shortcut *tun.Shortcut
	classes  []shaper.ClassID // of each of its counters
}

func (p tunPort) NewFastPath(plan *shaper.Plan, present FastPath) (FastPath, error) {
	sieve := plan.Policy().Sieve()
	shortcut, err := p.NewShortcut(sieve, shortcutOf(present))
	if shortcut == nil {
		return nil, err
	}
	next := &exemptPath{shortcut: shortcut}
	for _, index := range sieve.Classes {
		next.classes = append(next.classes, plan.ID(index))
	}
	return next, nil
}

func (p tunPort) Use(path FastPath) { p.Port.Use(shortcutOf(path)) }

func shortcutOf(path FastPath) *tun.Shortcut {
	if path == nil {
		return nil
	}
	return path.(*exemptPath).shortcut
}

func (e *exemptPath) Collect(count func(shaper.ClassID, queue.Load)) {
	e.shortcut.Collect(func(counter int, packets, bytes int64) {
		count(e.classes[counter], queue.Load{Packets: packets, Bytes: bytes})
	})
}
