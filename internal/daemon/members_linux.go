package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"sluice/internal/daemon/control"
	"sluice/internal/daemon/ifname"
	"sluice/internal/nudge"
	"sluice/internal/settings"
)

// mostAtOnce is how many interfaces are set up, changed or let go together. Each spends
// most of that time waiting for the kernel, but a longer line would hold up those that are running.
const mostAtOnce = 8

// Interface is one for a daemon to shape.
type Interface struct {
	Dev    string
	Labels map[string]string // for status and metrics
	// Adjust, unless it is nil, lays the interface's own policy over the daemon's, and may choose
	// other directions. It is called at the start, and again whenever a file is read.
	Adjust func(settings.Settings) (settings.Settings, error)
}

// want is why an interface is shaped. It gets a new member, and so new buckets, when that changes.
type want struct {
	added *Interface // by Add
	index int        // of the one that a pattern has matched; 0 for a name, which outlasts its interface
}

var errOneInterface = errors.New("this daemon shapes one interface; start it with --name to give it more")

// Add has a daemon for many shape one more interface, in place of any of that name, and returns once it
// does. After an error it is still listed, and is tried again until Remove. So is one that is deleted.
func (s *Supervisor) Add(ctx context.Context, i Interface) error {
	if s.whole == nil {
		return errOneInterface
	}
	if _, err := control.Here(i.Dev); err != nil {
		return err
	}
	s.mu.Lock()
	s.added[i.Dev] = &i
	s.reconcile()
	m := s.members[i.Dev]
	s.mu.Unlock()
	if m == nil {
		return context.Canceled // the daemon is stopping
	}
	select {
	case <-m.tried:
	case <-ctx.Done():
		return ctx.Err()
	}
	if failure := m.failure.Load(); failure != nil {
		return *failure
	}
	return m.ctx.Err()
}

// Remove undoes Add, if there has been one, and returns once the interface is as it
// was. If the daemon's own list takes it in, it is then shaped as that says.
func (s *Supervisor) Remove(dev string) error {
	s.mu.Lock()
	m := s.members[dev]
	wasAdded := m != nil && m.want.added != nil
	delete(s.added, dev)
	s.reconcile()
	s.mu.Unlock()
	if !wasAdded {
		return nil
	}
	<-m.left
	return m.err
}

// follow has the members follow the host's interfaces from now on, and returns once each that is there has been tried.
func (s *Supervisor) follow() {
	first := make(chan struct{}, 1)
	go s.group.Watch(s.ctx, func(names map[int]string) {
		if s.options.Pods != nil {
			s.options.Pods.LinksChanged(names)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.present = names
		s.reconcile()
		nudge.Send(first)
	})
	select {
	case <-first:
		s.settle()
	case <-s.ctx.Done():
	}
}

// settle waits for the members that are now coming or going.
func (s *Supervisor) settle() {
	s.mu.Lock()
	leaving := slices.Collect(maps.Values(s.leaving))
	s.mu.Unlock()
	for _, m := range leaving {
		<-m.left
	}
	for _, m := range s.list() {
		<-m.tried
	}
}

// wanted returns what the daemon should be shaping. The caller holds mu.
func (s *Supervisor) wanted() map[string]want {
	wanted := map[string]want{}
	for index, name := range s.present {
		if slices.ContainsFunc(s.devs, func(dev string) bool { return settings.IsPattern(dev) && settings.Matches(dev, name) }) {
			wanted[name] = want{index: index}
		}
	}
	mainNames := map[string]bool{}
	for _, name := range s.present {
		mainNames[name] = true
	}
	// An interface that is wanted under several of its names gets one member, as the last of them asks.
	chosen := map[string]string{} // by main name
	choose := func(dev string, w want) {
		main := dev
		if !mainNames[dev] {
			main = ifname.Main(dev)
		}
		delete(wanted, cmp.Or(chosen[main], main))
		wanted[dev], chosen[main] = w, dev
	}
	for _, dev := range slices.Backward(s.devs) { // so that the list's first name stands
		if !settings.IsPattern(dev) {
			choose(dev, want{})
		}
	}
	for _, dev := range slices.Sorted(maps.Keys(s.added)) {
		choose(dev, want{added: s.added[dev]})
	}
	return wanted
}

// reconcile is the one way in which members come and go. It waits for nothing. The caller holds mu.
func (s *Supervisor) reconcile() {
	if s.ctx.Err() != nil {
		return
	}
	wanted := s.wanted()
	s.sorted = nil
	for dev, m := range s.members {
		if w, still := wanted[dev]; !still || w != m.want {
			delete(s.members, dev)
			s.leaving[dev] = m
			m.leave()
		} else if w.index == 0 {
			nudge.Send(m.retry) // what it waits for may have come
		}
	}
	for dev, w := range wanted {
		if s.members[dev] != nil {
			continue
		}
		of := Interface{Dev: dev}
		if w.added != nil {
			of = *w.added
		}
		m := s.newMember(of)
		m.want, s.members[dev] = w, m
		go m.run(s.predecessor(dev))
	}
}

// predecessor returns the member that is letting go of an interface under any of its names, or nil. The caller holds mu.
func (s *Supervisor) predecessor(dev string) *member {
	if m := s.leaving[dev]; m != nil || len(s.leaving) == 0 {
		return m
	}
	for _, name := range ifname.All(dev) {
		if m := s.leaving[name]; m != nil {
			return m
		}
	}
	return nil
}

// forget is a member's last step.
func (s *Supervisor) forget(m *member) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastLeft = time.Now()
	if s.leaving[m.Dev] == m {
		delete(s.leaving, m.Dev)
	}
}

// list returns the members by name. The slice is shared.
func (s *Supervisor) list() []*member {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sorted == nil {
		s.sorted = slices.SortedFunc(maps.Values(s.members), byName)
	}
	return s.sorted
}

func byName(a, b *member) int { return strings.Compare(a.Dev, b.Dev) }

// takeTurn waits until fewer than mostAtOnce have one. It gives none once ctx has ended.
func (s *Supervisor) takeTurn(ctx context.Context) (done func(), ok bool) {
	if ctx.Err() != nil {
		return nil, false
	}
	select {
	case s.turns <- struct{}{}:
		return func() { <-s.turns }, true
	case <-ctx.Done():
		return nil, false
	}
}

// awaitMembers follows the end of the supervisor's ctx, at which all leave.
func (s *Supervisor) awaitMembers() (err error) {
	s.settle()
	for _, m := range s.list() {
		if <-m.left; m.err != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", m.Dev, m.err))
		}
	}
	return err
}
