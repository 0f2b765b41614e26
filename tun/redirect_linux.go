package tun

import (
	"errors"
	"fmt"

	"github.com/vishvananda/netlink"
)

// deviceMTU is too small for IPv6, which therefore gives the device no address
// or route, with no need to write a sysctl. Redirected packets ignore the MTU.
const deviceMTU = 1279

// redirect is the way of one direction's packets through our device and back.
type redirect struct {
	ns       *namespace
	place    hookFunc
	programs *programs
	bridge   bridgePorts
	device   *device
	gated    bool // it takes only one cgroup's packets

	steer           attachPoint // on the interface
	guard, reinject attachPoint // on our device
}

// openRedirect builds everything but the hook on the interface, which repair adds.
func openRedirect(a *attachment, d Direction, name string, f framing, context bool, undo *undoList) (*redirect, error) {
	code, err := loadPrograms(d, f.ethernet, context, a.cgroup != "", undo)
	if err != nil {
		return nil, err
	}
	r := &redirect{
		ns: a.ns, place: a.place, programs: code,
		bridge:   bridgePorts{ns: a.ns, place: a.place, programs: code, ports: map[int]*attachPoint{}},
		steer:    attachPoint{direction: d, program: code.SluiceSteer},
		guard:    attachPoint{direction: Egress, program: code.SluiceGuard},
		reinject: attachPoint{direction: Ingress, program: code.SluiceReturn},
	}
	if r.gated = a.cgroup != ""; r.gated {
		if r.steer.program, err = code.loadGate(a.cgroup, f.ethernet, undo); err != nil {
			return nil, err
		}
	}
	r.device = &device{ns: a.ns, name: name, framing: f, prepare: func(own netlink.Link) error {
		if err := a.ns.LinkSetMTU(own, deviceMTU); err != nil {
			return err
		}
		if err := a.ns.LinkSetAlias(own, fmt.Sprintf("sluice: %v of %s", d, a.name)); err != nil {
			return err
		}
		return r.hookDevice(own)
	}}
	undo.add(r.guard.detach)
	undo.add(r.reinject.detach)
	if err := r.device.open(undo); err != nil {
		return nil, err
	}
	undo.add(r.steer.detach)
	undo.add(r.bridge.close)
	return r, nil
}

func (r *redirect) hookDevice(own netlink.Link) error {
	if err := r.guard.attach(r.place, r.ns, own); err != nil {
		return err
	}
	return r.reinject.attach(r.place, r.ns, own)
}

// repair makes the redirect whole and joins it to link, which is nil while there is
// none to join. Packets are steered only while the whole way is known to work.
func (r *redirect) repair(link netlink.Link) error {
	err := r.repairDevice()
	if err != nil || link == nil {
		r.programs.disconnect()
		return errors.Join(err, r.bridge.close(), r.steer.detach())
	}
	if !r.steer.attached(link) {
		r.programs.disconnect()
		if err := r.steer.attach(r.place, r.ns, link); err != nil {
			return err
		}
	}
	r.programs.connect(link.Attrs().Index, r.device.index)
	if r.programs.direction == Egress {
		r.programs.set(&r.programs.shared.TunnelMtu, uint32(tunnelMTU(r.ns, link)))
	}
	if r.gated {
		return nil // a bridge's ports are a daemon's to steer
	}
	return r.bridge.repair(link)
}

func (r *redirect) repairDevice() error {
	own, err := r.device.look()
	if err != nil {
		return err
	}
	if own != nil && isUp(own) && r.guard.attached(own) && r.reinject.attached(own) {
		return nil
	}
	r.programs.disconnect()
	if own == nil {
		return r.device.replace()
	}
	if err := r.hookDevice(own); err != nil {
		return err
	}
	if err := r.ns.LinkSetUp(own); err != nil {
		return fmt.Errorf("setting %s up: %w", r.device.name, err)
	}
	return nil
}
