package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/time/rate"

	"sluice/internal/daemon/budgets"
	"sluice/internal/daemon/control"
	"sluice/internal/daemon/device"
	"sluice/internal/daemon/instance"
	"sluice/internal/daemon/spool"
	"sluice/internal/daemon/statefile"
	"sluice/internal/settings"
	"sluice/policy"
)

// Options says what to shape, and how.
type Options struct {
	settings.Start
	StartFlags map[string]string // that went into it, and override the file on a reload too

	Request  settings.Request
	Settings settings.Settings // as loaded from Request

	// Name makes it a daemon for many interfaces: those of Devs, and any that are added.
	Name string
	Pods Pods // nil unless it is a node's daemon

	Open      func(settings.Start, []policy.Direction) (device.Link, error)  // device.Open, outside tests
	OpenGroup func(settings.Start, []policy.Direction) (device.Group, error) // for many
	Version   string
	Reloads   <-chan os.Signal
	Output    io.Writer // for the policy in plain units
	Log       *slog.Logger

	Exec *Exec // nil for a daemon
}

// Exec is how shaping one command differs from being a daemon.
type Exec struct {
	Address control.Address
	PID     int                                // of the process that the user started
	Ready   func(status func() control.Status) // called once packets are being shaped
	Check   func(settings.Settings) error      // may refuse a change
}

// Supervisor is a running daemon. Its methods are safe for concurrent use.
type Supervisor struct {
	options Options
	ctx     context.Context // ends when it is to stop
	log     *slog.Logger
	here    control.Address
	workers instance.Workers
	budgets *budgets.Server
	turns   chan struct{}
	notices *spool.Writer // to the service manager

	namespace statefile.Namespace
	quotas    *instance.SharedQuotas // nil if each interface has its own
	poolName  string                 // of their file

	stopMetrics func()

	// Both are nil in a daemon for one interface.
	group device.Group
	whole *whole

	mu       sync.Mutex
	members  map[string]*member
	sorted   []*member          // the same; nil after a change
	leaving  map[string]*member // the last of each name
	lastLeft time.Time          // when a member last left; zero once its memory has been freed
	source   source             // of a new member
	devs     []string
	added    map[string]*Interface
	present  map[int]string // the host's interfaces, by index
}

// Run shapes until ctx ends, then sends on what is queued and leaves the host as it was.
// An error that the options are to blame for is a control.Refusal.
func Run(ctx context.Context, options Options) error {
	s, err := newSupervisor(ctx, options)
	if err != nil {
		return err
	}
	return s.runAndStop()
}

func (s *Supervisor) runAndStop() (err error) {
	debug.SetGCPercent(usualGCPercent)
	// Each busy loop keeps a processor even while it naps, so on one or two cores the rest need their own.
	runtime.GOMAXPROCS(4)

	var cancel func()
	s.ctx, cancel = context.WithCancel(s.ctx)
	defer cancel()
	defer s.notices.Flush()
	if s.budgets, err = budgets.Open(s.options.Budgets, s.options.Log); err != nil {
		return control.Refusal{Err: err}
	}
	defer s.budgets.Close()
	defer s.shareQuotas()()
	start, stop := s.startOne, s.stopOne
	if s.options.Name != "" {
		start, stop = s.startMany, s.stopMany
	}
	err = s.run(start)
	if cancel(); errors.Is(err, context.Canceled) {
		err = nil
	}
	defer s.stopMetrics()
	return errors.Join(err, stop())
}

func newSupervisor(ctx context.Context, options Options) (s *Supervisor, err error) {
	s = &Supervisor{
		options: options, ctx: ctx, log: options.Log.With("dev", options.Dev), turns: make(chan struct{}, mostAtOnce),
		members: map[string]*member{}, leaving: map[string]*member{}, added: map[string]*Interface{},
		source: source{new(options.Request), options.Settings}, devs: options.Devs, stopMetrics: func() {},
	}
	if options.Name != "" {
		s.log = options.Log.With("daemon", options.Name)
	}
	s.notices = spool.New(notifySocket{s.log})
	s.options.Settings = settings.Settings{} // a policy that has been replaced can be megabytes
	s.here, err = control.Here(cmp.Or(options.Name, options.Dev))
	s.namespace = statefile.ThisNamespace(s.here.Netns)
	return s, err
}

// run returns when the daemon is to stop.
func (s *Supervisor) run(start func() (control.Daemon, string, error)) error {
	front, policy, err := start()
	if err != nil {
		return err
	}
	fmt.Fprint(s.options.Output, policy)
	if s.options.Pods != nil {
		s.options.Pods.Start(s)
	}
	status := func() control.Status { return front.Status(control.Query{}) }
	s.log.Info("ready", "offload", front.Status(control.Query{Totals: true}).Offload, "dry_run", s.options.DryRun)
	s.notify(systemd.SdNotifyReady)
	if exec := s.options.Exec; exec != nil {
		exec.Ready(status)
	}
	freeAfterLoading()

	go s.keepSockets(s.ctx)
	go s.reloadOnSignal(front)
	if s.options.Exec == nil && !s.options.DryRun {
		go s.sweepStateFiles()
	}
	s.supervise()
	s.notify(systemd.SdNotifyStopping)
	s.log.Info("stopping")
	return nil
}

// startOne fails if the interface cannot be shaped, since that is all the daemon is for.
func (s *Supervisor) startOne() (front control.Daemon, policy string, err error) {
	m := s.newMember(Interface{Dev: s.options.Dev})
	s.members[m.Dev], s.source = m, source{}
	first, err := m.start(s.serveMetrics)
	close(m.tried)
	return m.service, first.Policy, err
}

func (s *Supervisor) stopOne() error {
	m := s.list()[0]
	m.stop()
	return m.err
}

// startMany fails only if no interface could ever be shaped.
func (s *Supervisor) startMany() (front control.Daemon, policy string, err error) {
	s.whole = newWhole(s)
	first, err := s.whole.base.apply(s.source.settings)
	if err != nil {
		return nil, "", err
	}
	if s.group, err = s.options.OpenGroup(s.options.Start, s.source.settings.Directions); err != nil {
		return nil, "", err
	}
	if err := s.whole.endpoint.claim(s.ctx); errors.Is(err, fs.ErrExist) && s.options.Pods != nil {
		return nil, "", control.Taken("this node has a daemon for pods; stop that first")
	} else if errors.Is(err, fs.ErrExist) {
		return nil, "", control.Taken("another daemon answers to " + s.options.Name + "; choose another --name")
	} else if err != nil {
		return nil, "", err
	}
	if err := s.serveMetrics(); err != nil {
		return nil, "", err
	}
	s.whole.endpoint.serve()
	if s.follow(); len(s.list()) == 0 && len(s.options.Devs) > 0 {
		s.log.Warn(s.whole.Status(control.Query{}).Reason)
	}
	return s.whole, first.Policy, s.ctx.Err()
}

func (s *Supervisor) stopMany() error {
	defer s.whole.endpoint.close()
	if err := s.awaitMembers(); err != nil || s.group == nil {
		return err // closing descriptors under a loop that is stuck would be unsafe
	}
	return s.group.Close()
}

// supervise samples the loops until the daemon is to stop. The watchdog hears from us only if every one has just answered.
func (s *Supervisor) supervise() {
	watchdog, _ := systemd.SdWatchdogEnabled(false) // zero without one
	complaints := rate.Sometimes{Interval: time.Minute}
	for ticks := time.Tick(instance.SampleInterval); s.ctx.Err() == nil; {
		select {
		case <-s.ctx.Done():
		case <-ticks:
			s.freeMemory()
			if err := s.sample(); err != nil {
				complaints.Do(func() { s.log.Error("shaping is off", "reason", err) })
			} else if watchdog != 0 {
				s.notify(systemd.SdNotifyWatchdog)
			}
		}
	}
}

// sample gives up at the first loop that is stuck, since hundreds may share its thread.
func (s *Supervisor) sample() error {
	for _, m := range s.list() {
		if in := m.instance.Load(); in != nil {
			if err := in.Sample(); err != nil && m.ctx.Err() == nil {
				return err
			}
		}
	}
	return nil
}

// sweepStateFiles waits before its first sweep too, so that the clock has been set and the interfaces hold their files.
func (s *Supervisor) sweepStateFiles() {
	for ticks := time.Tick(time.Hour); ; {
		select {
		case <-s.ctx.Done():
			return
		case <-ticks:
			if removed := statefile.Sweep(s.options.StateDir(), time.Now()); removed > 0 {
				s.log.Info("removed the quota files of interfaces that are long gone", "files", removed)
			}
		}
	}
}

func (s *Supervisor) reloadOnSignal(front control.Daemon) {
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.options.Reloads:
			s.notify(systemd.SdNotifyReloading + "\n" + systemd.SdNotifyMonotonicUsec())
			if _, _ = front.Reload(s.ctx); s.ctx.Err() == nil { // it logs its outcome
				s.notify(systemd.SdNotifyReady)
			}
		}
	}
}
