package daemon

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"sluice/internal/daemon/control"
	"sluice/internal/daemon/device"
	"sluice/internal/daemon/instance"
	"sluice/internal/daemon/statefile"
)

// retryInterval is how often to try an interface that cannot be shaped, when nothing says that it now can.
const retryInterval = 5 * time.Second

// member is one of the daemon's interfaces, from when it is wanted until all trace of it is gone.
type member struct {
	*service
	daemon   *Supervisor
	endpoint *endpoint
	store    *statefile.File // nil for an exec, whose quota ends with it

	want  want            // guarded by the supervisor's mu
	ctx   context.Context // ends when it is to leave
	leave func()
	tried chan struct{} // closed after its first attempt
	left  chan struct{}
	err   error // of leaving
}

func (s *Supervisor) newMember(of Interface) *member {
	m := &member{service: newService(&s.options, s.here, of, s.source), daemon: s, tried: make(chan struct{}), left: make(chan struct{})}
	m.endpoint = newEndpoint(m.service, m.service)
	m.ctx, m.leave = context.WithCancel(s.ctx)
	return m
}

func (m *member) wasTried() bool {
	select {
	case <-m.tried:
		return true
	default:
		return false
	}
}

// run is the life of one of many. It begins once the last of that name has left, if there is one.
func (m *member) run(predecessor *member) {
	if predecessor != nil {
		<-predecessor.left
	}
	started := m.attempt()
	for close(m.tried); !started && m.ctx.Err() == nil; started = m.attempt() {
		select {
		case <-m.ctx.Done():
		case <-m.retry:
		case <-time.After(retryInterval):
		}
	}
	<-m.ctx.Done()
	// When the daemon stops, all send on what they hold at once.
	if done, ok := m.daemon.takeTurn(m.daemon.ctx); ok {
		defer done()
	}
	wasShaped := m.instance.Load() != nil
	switch m.stop(); {
	case m.daemon.ctx.Err() != nil:
	case m.err != nil:
		m.log.Error("the interface could not be let go cleanly", "reason", m.err)
	case wasShaped:
		m.log.Info("no longer shaping")
	}
}

// attempt reports whether the interface is now being shaped. It logs each reason why not once.
func (m *member) attempt() bool {
	done, ok := m.daemon.takeTurn(m.ctx)
	if !ok {
		return false
	}
	defer done()
	_, err := m.start(func() error { return nil })
	if err == nil {
		// One that is down has said so, and will say when it is shaping.
		if state := m.instance.Load().State(); state.Shaping {
			m.log.Info("shaping")
		} else if state.DryRun {
			m.log.Info("counting, as a dry run")
		}
		return true
	}
	if m.ctx.Err() == nil && err.Error() != m.reason() {
		m.log.Error("the interface cannot be shaped", "reason", err)
	}
	m.failure.Store(&err)
	// It answers for itself all the same, unless the name is another daemon's.
	if !errors.Is(err, fs.ErrExist) && m.endpoint.claim(m.ctx) == nil {
		m.endpoint.serve()
	}
	return false
}

// start returns once packets are being shaped, with the policy that they are under.
// It calls claimed once the interface is ours, and before any packet is steered.
func (m *member) start(claimed func() error) (first control.Change, err error) {
	select {
	case m.changing <- struct{}{}:
		defer func() { <-m.changing }()
	case <-m.ctx.Done():
		return first, m.ctx.Err()
	}
	if err := m.adjustOnce(); err != nil {
		return first, control.Refusal{Err: err}
	}
	link, err := m.open()
	if err != nil {
		return first, err
	}
	if err = m.endpoint.claim(m.ctx); err == nil {
		err = claimed()
	}
	if err != nil {
		return first, errors.Join(err, link.Close())
	}
	if m.store == nil {
		m.store = m.daemon.quotaFile(m.Interface)
	}
	in, first, err := instance.Start(m.daemon.parts(link, m.Dev, m.settings, m.log, m.store))
	if err != nil {
		return first, err
	}
	m.instance.Store(in)
	m.failure.Store(nil)
	m.endpoint.serve()
	return first, nil
}

func (m *member) open() (device.Link, error) {
	if group := m.daemon.group; group != nil {
		return group.Open(m.Dev, m.settings.Directions)
	}
	return m.options.Open(m.options.Start, m.settings.Directions)
}

// stop sends on what is queued, and leaves the interface as it was.
func (m *member) stop() {
	if in := m.instance.Load(); in != nil {
		m.err = in.Stop()
	}
	if m.store != nil {
		_ = m.store.Close() // only a lock
	}
	m.endpoint.close()
	m.daemon.forget(m)
	close(m.left)
}
