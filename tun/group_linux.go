package tun

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"sluice/internal/nudge"
)

const (
	mostInGroup = 4096

	// A group's devices are named as in sle+3fa2c1, or for IP-only links sle+3fa2c1ip.
	groupSeparator, bareIPSuffix = "+", "ip"

	// looksPerInterval is how many of a group's links look unasked in one lookInterval. More take turns.
	looksPerInterval = 8
)

// Group steers up to 4,096 interfaces through the same devices and programs: for
// each direction, one device for its Ethernet links and one for its IP-only ones.
// No link can fill more than a sixteenth of a device's ring.
//
// So ports may have the same descriptors, which last as long as the group. Give
// them one reader, which finds each frame's port by its [Port.ID]. [Port.Read],
// [Port.Write] and [Port.Beat] on any of them, even one whose link is closed, serve
// them all, but each must beat once for its packets to begin.
//
// Its methods are safe for concurrent use.
type Group struct {
	opts  Options
	place hookFunc
	id    string // in its devices' names; "" for the group of one that Attach makes
	ns    *namespace
	names directory

	mu        sync.Mutex // guards what follows, and is that of each link
	redirects map[variant]*redirect
	undo      undoList
	closed    bool

	// Announcements must not wait for mu, so members has a lock of its own. A change takes both.
	membersMu sync.Mutex
	members   map[string]*attachment
}

// NewGroup returns a group with no links, in the calling thread's network namespace. It
// takes no Cgroup. The Ethernet devices of the directions in opts are
// made at once, and others when they are needed. Its errors are as those of [Attach].
func NewGroup(opts Options) (*Group, error) { return openGroup(opts, hookBest) }

func openGroup(opts Options, place hookFunc) (*Group, error) {
	if opts.Cgroup != "" {
		return nil, refuse(fs.ErrInvalid, "a group steers whole interfaces; use Attach for a cgroup")
	}
	if err := checkNetAdmin(); err != nil {
		return nil, err
	}
	g, err := newGroup(opts, place, fmt.Sprintf("%06x", rand.N(1<<24))) //nolint:gosec // it need only differ from others
	if err != nil {
		return nil, err
	}
	for d, wanted := range [...]bool{Egress: opts.Egress, Ingress: opts.Ingress} {
		if !wanted {
			continue
		}
		if _, err := g.redirectFor(Direction(d), true, ""); err != nil {
			return nil, errors.Join(err, g.Close())
		}
	}
	return g, nil
}

func newGroup(opts Options, place hookFunc, id string) (_ *Group, err error) {
	g := &Group{opts: opts, place: place, id: id, redirects: map[variant]*redirect{}, members: map[string]*attachment{}}
	g.names.changed = make(chan struct{}, 1)
	if g.ns, err = openNamespace(ownNamespace, g.announce, &g.undo); err != nil {
		return nil, errors.Join(err, g.Close())
	}
	return g, nil
}

func (g *Group) isMany() bool { return g.id != "" }

// Attach is as the function [Attach], for these directions of one more interface.
func (g *Group) Attach(dev string, egress, ingress bool) (*Link, error) {
	l := newLink(&g.mu)
	a := &attachment{Group: g, link: l}
	if g.isMany() { // or else the maps go with the link
		l.release = a.release
	}
	g.mu.Lock()
	err := fs.ErrClosed
	if !g.closed {
		err = a.setUp(dev, [...]bool{Egress: egress, Ingress: ingress})
	}
	g.mu.Unlock()
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	l.look()
	return l, nil
}

func (g *Group) join(a *attachment) error {
	g.membersMu.Lock()
	defer g.membersMu.Unlock()
	if g.members[a.name] != nil {
		return refuse(fs.ErrExist, "%s is being shaped already; name each interface once", a.name)
	}
	g.members[a.name] = a
	a.link.undo.add(func() error {
		g.membersMu.Lock()
		delete(g.members, a.name)
		g.membersMu.Unlock()
		g.wakeLinks(-1) // no link's index, but a bridge may now have a port to take over
		return nil
	})
	return nil
}

func (g *Group) announce(index int) {
	g.names.announce(index)
	g.wakeLinks(index)
}

func (g *Group) wakeLinks(index int) {
	g.membersMu.Lock()
	defer g.membersMu.Unlock()
	for _, a := range g.members {
		a.link.announce(index)
	}
}

// patience returns how long each link may go without looking.
func (g *Group) patience() time.Duration {
	return lookInterval * time.Duration((len(g.members)+looksPerInterval-1)/looksPerInterval)
}

// redirectFor opens one if there is none yet. Only a group of one needs to know dev.
func (g *Group) redirectFor(d Direction, ethernet bool, dev string) (r *redirect, err error) {
	v := variant{framing: framing{ethernet: ethernet, virtio: g.opts.Offload}, direction: d, gated: g.opts.Cgroup != "", many: g.isMany()}
	if r := g.redirects[v]; r != nil {
		return r, nil
	}
	name := deviceName(dev, d)
	switch {
	case v.gated:
		if name, err = gatedDeviceName(g.opts.Cgroup, d); err != nil {
			return nil, err
		}
	case v.many:
		if name, dev = "sl"+d.String()[:1]+groupSeparator+g.id, "many interfaces"; !ethernet {
			name += bareIPSuffix
		}
	}
	undo := new(undoList)
	if r, err = openRedirect(g, v, name, fmt.Sprintf("%v of %s", d, dev), undo); err != nil {
		return nil, errors.Join(err, undo.run())
	}
	g.undo.add(undo.run)
	g.redirects[v] = r
	return r, nil
}

// Close closes the links that are left, and leaves the host as it was. Further calls do nothing.
func (g *Group) Close() (err error) {
	g.mu.Lock()
	g.closed = true
	left := slices.Collect(maps.Values(g.members))
	g.mu.Unlock()
	for _, a := range left {
		err = errors.Join(err, a.link.Close())
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	nudge.Send(g.names.changed)
	return errors.Join(err, g.undo.run())
}
