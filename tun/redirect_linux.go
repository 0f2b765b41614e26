package tun

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	"github.com/vishvananda/netlink"
)

// deviceMTU is too small for IPv6, which therefore gives the device no address
// or route, with no need to write a sysctl. Redirected packets ignore the MTU.
const deviceMTU = 1279

// aliasPrefix begins the alias of each device of ours.
const aliasPrefix = "sluice: "

// redirect is the way through one device of ours and back. It serves one
// direction of all the Ethernet links of a group, or of all its IP-only ones.
type redirect struct {
	group    *Group
	programs *programs
	steer    *ebpf.Program // for the interfaces' hooks
	device   *device

	guard, reinject attachPoint // on our device

	steerings map[int]*steering // by the index of the interface that each is on
}

// openRedirect builds everything but the hooks on the interfaces.
func openRedirect(g *Group, v variant, name, alias string, undo *undoList) (*redirect, error) {
	code, err := loadPrograms(v, undo)
	if err != nil {
		return nil, err
	}
	r := &redirect{
		group: g, programs: code, steer: code.SluiceSteer, steerings: map[int]*steering{},
		guard:    attachPoint{direction: Egress, program: code.SluiceGuard},
		reinject: attachPoint{direction: Ingress, program: code.SluiceReturn},
	}
	if v.gated {
		if r.steer, err = code.loadGate(g.opts.Cgroup, undo); err != nil {
			return nil, err
		}
	}
	r.device = &device{ns: g.ns, name: name, framing: v.framing, many: v.many, prepare: func(own netlink.Link) error {
		if err := g.ns.LinkSetMTU(own, deviceMTU); err != nil {
			return err
		}
		if err := g.ns.LinkSetAlias(own, aliasPrefix+alias); err != nil {
			return err
		}
		if err := code.setTarget(g.ns, deviceTarget, own.Attrs().Index); err != nil {
			return err
		}
		code.emptyRing()
		return r.hookDevice(own)
	}, hasLeft: func() bool { return !code.hasTarget(deviceTarget) }}
	undo.add(r.guard.detach)
	undo.add(r.reinject.detach)
	return r, r.device.open(undo)
}

func (r *redirect) hookDevice(own netlink.Link) error {
	if err := r.guard.attach(r.group.place, r.group.ns, own); err != nil {
		return err
	}
	return r.reinject.attach(r.group.place, r.group.ns, own)
}

// repair makes the device whole. Packets are steered to it only while it is known to be.
func (r *redirect) repair() error {
	if err := r.repairDevice(); err != nil {
		r.programs.useDevice(0)
		return err
	}
	r.programs.useDevice(r.device.index)
	return nil
}

// intact reports whether nothing has happened to the device that the kernel does not announce.
func (r *redirect) intact() bool {
	return r.guard.endures() && r.reinject.endures()
}

func (r *redirect) repairDevice() error {
	own, err := r.device.look()
	if err != nil {
		return err
	}
	if own != nil && isUp(own) && r.guard.attached(own) && r.reinject.attached(own) {
		return nil
	}
	r.programs.useDevice(0)
	if own == nil {
		return r.device.replace()
	}
	if err := r.hookDevice(own); err != nil {
		return err
	}
	if err := r.group.ns.LinkSetUp(own); err != nil {
		return fmt.Errorf("setting %s up: %w", r.device.name, err)
	}
	return nil
}

func (r *redirect) steers(index int) bool { return r.steerings[index] != nil }

// releasePort takes an interface from the bridge that has it as a port, if one does.
func (r *redirect) releasePort(index int) error {
	for _, s := range r.steerings {
		if s.bridge.ports[index] != nil {
			return s.bridge.remove(index)
		}
	}
	return nil
}

// steering joins one interface to a redirect.
type steering struct {
	*redirect
	entry  *linkEntry
	hook   attachPoint
	bridge bridgePorts
}

func (r *redirect) newSteering() (*steering, error) {
	entry, err := r.programs.newEntry()
	if err != nil {
		return nil, err
	}
	return &steering{
		redirect: r, entry: entry,
		hook:   attachPoint{direction: r.programs.direction, program: r.steer},
		bridge: bridgePorts{redirect: r, entry: entry, ports: map[int]*bridgePort{}},
	}, nil
}

// repair joins link to the redirect. It is nil while there is none to join.
func (s *steering) repair(link netlink.Link) error {
	if err := s.redirect.repair(); link == nil {
		return errors.Join(err, s.disconnect())
	} else if err != nil {
		return err // nothing is steered meanwhile
	}
	shared := s.entry.shared()
	s.programs.set(&shared.Mtu, uint32(link.Attrs().MTU))
	if s.programs.direction == Egress {
		s.programs.set(&shared.TunnelMtu, uint32(tunnelMTU(s.group.ns, link)))
	}
	if !s.entry.isConnected(link.Attrs().Index) || !s.hook.attached(link) {
		if err := s.connect(link); err != nil {
			return err
		}
	}
	if s.programs.gated {
		return nil // a bridge's ports are a daemon's to steer
	}
	return s.bridge.repair(link)
}

func (s *steering) connect(link netlink.Link) (err error) {
	index := link.Attrs().Index
	// If only the hook was lost, the packets that wait still have their way back.
	if !s.entry.isConnected(index) {
		err = s.disconnect()
		// An interface that has been renamed may still have the hook of the link with its old name.
		if former := s.steerings[index]; former != nil {
			err = errors.Join(err, former.disconnect())
		}
		if s.programs.direction == Ingress {
			err = errors.Join(err, s.releasePort(index))
		}
		if err != nil {
			return err
		}
		if err := s.entry.connect(s.group.ns, index); err != nil {
			return err
		}
		s.steerings[index] = s
	}
	return s.hook.attach(s.group.place, s.group.ns, link)
}

func (s *steering) disconnect() error {
	delete(s.steerings, s.entry.index)
	return errors.Join(s.entry.disconnect(), s.bridge.close(), s.hook.detach())
}
