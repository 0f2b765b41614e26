package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"sluice/internal/daemon/controllers"
	"sluice/internal/daemon/controllers/statefile"
	"sluice/internal/daemon/ifname"
)

// quotaFiles is where a daemon stores what quotas have used. The zero value stores nothing.
type quotaFiles struct {
	dir       string
	readOnly  bool
	namespace statefile.Namespace

	// These are unset if each interface has its own quotas.
	shared     *controllers.SharedQuotas
	sharedFile *statefile.File
	pool       string // that file's name
}

// openQuotaFiles also sweeps the folder from time to time, until ctx ends.
func openQuotaFiles(ctx context.Context, o *Options, netns uint64, log *slog.Logger) (q quotaFiles) {
	if o.Role.Quotas == QuotasOfRun {
		return q
	}
	q = quotaFiles{dir: o.StateDir(), readOnly: o.DryRun, namespace: statefile.ThisNamespace(netns)}
	if !q.readOnly {
		go sweepQuotaFiles(ctx, q.dir, log)
	}
	if name := o.Name; name != "" && o.Role.Quotas == QuotasOfDaemon {
		if name == fmt.Sprint("run-", os.Getpid()) { // it was given none, and the next start will have another
			name = statefile.Digest(strings.Join(slices.Sorted(slices.Values(o.Devs)), " "))
		}
		q.sharedFile = q.file("daemon:"+name, "") // no interface's name has a colon
		q.pool = q.sharedFile.Names.Usual
		q.shared = controllers.NewSharedQuotas(q.pool, q.sharedFile, log)
	}
	return q
}

func (q quotaFiles) close() {
	if q.shared != nil {
		q.shared.Close()
		_ = q.sharedFile.Close() // only a lock
	}
}

// fileOf returns nil if nothing is stored.
func (q quotaFiles) fileOf(i Interface) *statefile.File {
	if q.dir == "" {
		return nil
	}
	tenant := "" // tells a pod from an earlier one whose link had the same name
	if len(i.Labels) > 0 {
		tenant = fmt.Sprint(i.Labels) // in the order of their keys
	}
	return q.file(ifname.Main(i.Dev), tenant, append([]string{i.Dev}, ifname.All(i.Dev)...)...)
}

func (q quotaFiles) file(name, tenant string, otherNames ...string) *statefile.File {
	return &statefile.File{Dir: q.dir, Names: q.namespace.Names(name, tenant, otherNames...), Pool: q.pool, ReadOnly: q.readOnly}
}

// sweepQuotaFiles waits before its first sweep too, so that the clock has been set and the interfaces hold their files.
func sweepQuotaFiles(ctx context.Context, dir string, log *slog.Logger) {
	for ticks := time.Tick(time.Hour); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			if removed := statefile.Sweep(dir, time.Now()); removed > 0 {
				log.Info("removed the quota files of interfaces that are long gone", "files", removed)
			}
		}
	}
}
