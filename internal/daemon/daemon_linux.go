package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"sluice/internal/daemon/control"
	"sluice/internal/settings"
	"sluice/policy"
	"sluice/tun"
)

// Options says what to shape, and how.
type Options struct {
	settings.Start
	StartFlags map[string]string // that went into it, and override the file on a reload too

	Request  settings.Request
	Settings settings.Settings // as loaded from Request

	Version string
	Reloads <-chan os.Signal
	Output  io.Writer // for the policy in plain units
	Log     *slog.Logger
}

type daemon struct {
	options Options
	log     *slog.Logger
	address control.Address
	started time.Time
	link    *tun.Link
	loops   []*loop
	lanes   []*lane // in the order of settings.Directions

	// mu guards what follows, and the lanes. No loop ever takes it.
	mu                      sync.Mutex
	request                 settings.Request
	settings                settings.Settings
	state                   tun.State
	changes, refusedChanges int64
	stopping                bool
}

// lane is a direction that is shaped, as seen from outside its loop.
type lane struct {
	loop     *loop
	port     *tun.Port
	policy   *policy.Policy
	shortcut *tun.Shortcut
	sampler  sampler
	losses   lossLog
}

// Run shapes until ctx ends, then sends on what is queued and leaves the host as it was.
// An error that the options are to blame for is a control.Refusal.
func Run(ctx context.Context, options Options) (err error) {
	// Nearly all of the heap is packet buffers, which stay. Letting it double would only waste memory.
	debug.SetGCPercent(10)
	// Each busy loop keeps a processor even while it naps, so on one or two cores the rest need their own.
	runtime.GOMAXPROCS(4)

	d := &daemon{options: options, started: time.Now(), request: options.Request, settings: options.Settings}
	if d.link, err = openLink(options); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.link.Close()) }()
	if d.address, err = control.Here(options.Dev); err != nil {
		return err
	}
	d.log, d.state = options.Log.With("dev", options.Dev), d.link.State()
	policies, warnings, err := d.settings.ResolveLive(d.state.MTU)
	if err != nil {
		return control.Refusal{Err: err}
	}
	servers, err := d.listen()
	defer servers.close()
	if err != nil {
		return err
	}
	fmt.Fprint(options.Output, settings.Describe(policies))
	d.warn(warnings)

	var running sync.WaitGroup
	defer running.Wait()
	defer d.stopLoops()
	if err := d.startLoops(policies, &running); err != nil {
		return err
	}
	if !d.state.Shaping {
		d.log.Warn("shaping is off", "reason", d.state.Reason)
	}
	running.Go(func() { d.link.Watch(ctx, d.linkChanged) })
	servers.serve(d.log)
	d.log.Info("ready", "offload", d.lanes[0].port.Virtio, "dry_run", options.DryRun)
	d.notify(systemd.SdNotifyReady)
	debug.FreeOSMemory() // what loading the policy and the programs took

	d.supervise(ctx)
	d.notify(systemd.SdNotifyStopping)
	d.log.Info("stopping")
	return nil
}

func openLink(options Options) (*tun.Link, error) {
	if options.Netns != "" {
		return tun.Pair(tun.PairOptions{Name: options.Dev, Addr: options.Addr, Peer: options.Peer, Netns: options.Netns, Offload: options.Offload})
	}
	directions := options.Settings.Directions
	return tun.Attach(options.Dev, tun.Options{
		Egress: directions[0] == policy.Egress, Ingress: directions[len(directions)-1] == policy.Ingress, Offload: options.Offload,
	})
}

// startLoops returns once packets are being steered. A test interface needs a loop even for a direction that it does not shape.
func (d *daemon) startLoops(policies []*policy.Policy, running *sync.WaitGroup) error {
	var byDirection [2]*policy.Policy
	for _, p := range policies {
		byDirection[p.Direction] = p
	}
	for i, direction := range []tun.Direction{policy.Egress: tun.Egress, policy.Ingress: tun.Ingress} {
		port, p := d.link.Port(direction), byDirection[i]
		if port == nil {
			continue
		}
		l, err := newLoop(port, p, d.options.DryRun)
		if err != nil {
			return err
		}
		d.loops = append(d.loops, l)
		if p != nil {
			lane := &lane{loop: l, port: port, policy: p, sampler: sampler{spare: newWindow(p)}}
			l.shortcut = d.newShortcut(lane, p)
			d.lanes, lane.shortcut = append(d.lanes, lane), l.shortcut.Shortcut
		}
		port.Beat()
		running.Go(l.run)
	}
	return nil
}

// stopLoops empties the queues before it ends steering, so that no new packet overtakes a waiting one.
func (d *daemon) stopLoops() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stopping = true
	var err error
	for _, l := range d.loops {
		err = cmp.Or(err, l.mailbox.post((*loop).stopShaping))
	}
	d.link.Pause()
	for _, l := range d.loops {
		err = cmp.Or(err, l.mailbox.post((*loop).stop))
	}
	if err != nil {
		// Closing descriptors under a loop is unsafe. The kernel undoes the steering when the process ends.
		d.log.Error("cannot stop cleanly", "reason", err)
		os.Exit(1) //nolint:gocritic // nobody is left to want the lock
	}
}

// post runs do in a lane's loop, which then still has its engine. The caller holds mu.
func (d *daemon) post(lane *lane, do func(*loop)) error {
	if d.stopping {
		return errLoopStopped
	}
	return lane.loop.mailbox.post(do)
}
