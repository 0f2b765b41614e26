package daemon

import (
	"context"
	"log/slog"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/time/rate"
)

// complaintInterval spaces the log lines that traffic can cause.
const complaintInterval = time.Minute

// supervise samples the loops and obeys SIGHUP until ctx ends.
func (d *daemon) supervise(ctx context.Context) {
	watchdog, _ := systemd.SdWatchdogEnabled(false) // zero without one
	stuck := rate.Sometimes{Interval: complaintInterval}
	for ticks := time.Tick(sampleInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-d.options.Reloads:
			d.notify(systemd.SdNotifyReloading + "\n" + systemd.SdNotifyMonotonicUsec())
			_, _ = d.Reload() // it logs its outcome
			d.notify(systemd.SdNotifyReady)
		case <-ticks:
			// The watchdog hears from us only if every loop has just answered.
			if err := d.sample(); err != nil {
				stuck.Do(func() { d.log.Error("shaping is off", "reason", err) })
			} else if watchdog != 0 {
				d.notify(systemd.SdNotifyWatchdog)
			}
		}
	}
}

func (d *daemon) sample() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, lane := range d.lanes {
		taken, err := lane.sampler.sample(lane.loop, lane.policy)
		if err != nil {
			return err
		}
		lane.losses.check(d.log, lane, taken)
	}
	return nil
}

func (d *daemon) notify(state string) {
	if _, err := systemd.SdNotify(false, state); err != nil {
		d.log.Debug("cannot notify systemd", "reason", err)
	}
}

// lossLog tells of packets that were lost outside the policy.
type lossLog struct {
	checkedAt                time.Duration
	kernelDrops, writeErrors uint64
}

func (l *lossLog) check(log *slog.Logger, lane *lane, taken snapshot) {
	if taken.at-l.checkedAt < complaintInterval {
		return
	}
	before := *l
	*l = lossLog{taken.at, lane.port.KernelDrops(), taken.writeErrors}
	if lost := l.kernelDrops - before.kernelDrops; lost > 0 {
		log.Warn("packets came faster than they could be read, and the kernel dropped some", "direction", lane.policy.Direction.String(), "packets", lost)
	}
	if lost := l.writeErrors - before.writeErrors; lost > 0 {
		log.Warn("the kernel refused to take back some packets", "direction", lane.policy.Direction.String(), "packets", lost)
	}
}
