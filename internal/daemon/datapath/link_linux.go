package datapath

import (
	"context"
	"slices"
	"time"

	"sluice/internal/daemon/device"
)

// LogInterval spaces the log lines that traffic can cause.
const LogInterval = time.Minute

// Watch follows the interface until the link is closed. It logs each change, and then calls changed.
func (p *Path) Watch(changed func()) {
	if state := p.state; !state.Shaping { // nothing writes it yet
		p.log.Warn("shaping is off", "reason", state.Reason)
	}
	go p.link.Watch(context.Background(), func(state device.State) {
		p.setState(state)
		changed()
	})
}

func (p *Path) setState(state device.State) {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.state
	p.state = state
	switch {
	case !state.Shaping && (before.Shaping || state.Reason != before.Reason):
		p.log.Warn("shaping is off", "reason", state.Reason)
	case state.Shaping && !before.Shaping:
		p.log.Info("shaping has resumed")
	}
	if state.MTU != before.MTU {
		p.log.Info("the MTU has changed", "mtu", state.MTU)
	}
}

// NewWarnings returns what the link has newly found that it cannot do. It asks at most once in LogInterval.
func (p *Path) NewWarnings() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.warningsAskedAt) < LogInterval {
		return nil
	}
	known := p.warnings
	p.warnings, p.warningsAskedAt = p.link.Warnings(), time.Now()
	return slices.DeleteFunc(slices.Clone(p.warnings), func(w string) bool { return slices.Contains(known, w) })
}
