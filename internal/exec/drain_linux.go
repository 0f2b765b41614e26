package exec

import (
	"fmt"
	"time"

	"sluice/internal/daemon/api"
)

const (
	drainInterval = 10 * time.Millisecond
	// stallLimit is how long unsent data may stand still while the link is empty, as when the server does not read.
	stallLimit = 10 * time.Second
	// The signal that ended the command may reach us after its end.
	lateSignal = 2 * directLag
)

// drain waits until what the command sent has crossed the link, or until a signal says not to.
func (r *run) drain(linkStatus func() api.Status) {
	began := time.Now()
	pause := func() (interrupted bool) {
		select {
		case request := <-r.requests:
			return request.interrupts() && (request.at.Sub(began) > lateSignal || request.isLauncherDeath())
		case <-time.After(drainInterval):
			return false
		}
	}

	// TCP first. Data moves between the places that are measured, so one look could miss it.
	for last, stalled := int64(-1), time.Duration(0); ; {
		status := linkStatus()
		unsent := r.network.unsent(status)
		if unsent == 0 && (last == 0 || packets(status.Egress).In+packets(status.Ingress).In == 0 && len(r.Forward) == 0) {
			break
		}
		if unsent != last {
			last, stalled = unsent, 0
		} else if packets(status.Egress).Queued+packets(status.Ingress).Queued == 0 {
			stalled += drainInterval
		}
		if stalled > stallLimit {
			r.log.Warn(fmt.Sprintf("some of what the command sent has not arrived, and has not moved for %v", stallLimit))
			break
		}
		if pause() {
			return
		}
	}

	// Then the packets that are in the link now. Later ones are only the kernel's answers, and may never end.
	now := packets(linkStatus().Egress)
	for last := now.In; now.Queued > 0 && now.In-now.Queued < last && !pause(); {
		now = packets(linkStatus().Egress)
	}
}

// packets is zero for a direction that is not shaped.
func packets(d *api.Direction) api.Counts {
	if d == nil {
		return api.Counts{}
	}
	return d.Packets
}
