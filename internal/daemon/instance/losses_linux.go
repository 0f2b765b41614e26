package instance

import (
	"log/slog"
	"time"
)

// lossLogInterval spaces the log lines that traffic can cause.
const lossLogInterval = time.Minute

// lossLog tells of packets that were lost outside the policy.
type lossLog struct {
	checkedAt                time.Duration
	kernelDrops, writeErrors uint64
}

func (l *lossLog) check(log *slog.Logger, d *direction, read counters) {
	if read.at-l.checkedAt < lossLogInterval {
		return
	}
	before := *l
	*l = lossLog{read.at, d.port.KernelDrops(), read.writeErrors}
	if lost := l.kernelDrops - before.kernelDrops; lost > 0 {
		log.Warn("packets came faster than they could be read, and the kernel dropped some", "direction", d.name.String(), "packets", lost)
	}
	if lost := l.writeErrors - before.writeErrors; lost > 0 {
		log.Warn("the kernel refused to take back some packets", "direction", d.name.String(), "packets", lost)
	}
}
