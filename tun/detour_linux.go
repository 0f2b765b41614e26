package tun

import (
	"errors"
	"fmt"

	"github.com/vishvananda/netlink"
)

// detourMTU is too small for IPv6, which therefore gives the device no address
// or route, with no need to write a sysctl. Redirected packets ignore the MTU.
const detourMTU = 1279

// detour is the way of one direction's packets through our device and back.
type detour struct {
	ns     *namespace
	place  hookFunc
	board  *switchboard
	device *device

	steer           post // on the interface
	guard, giveBack post // on our device
}

// openDetour builds everything but the hook on the interface, which mend adds.
func openDetour(a *attachment, d Direction, name string, f framing, undo *undoList) (*detour, error) {
	code, err := loadPrograms(d, f.ethernet, undo)
	if err != nil {
		return nil, err
	}
	way := &detour{
		ns: a.ns, place: a.place, board: code.board,
		steer:    post{direction: d, program: code.steer},
		guard:    post{direction: Egress, program: code.guard},
		giveBack: post{direction: Ingress, program: code.giveBack},
	}
	way.device = &device{ns: a.ns, name: name, framing: f, prepare: func(own netlink.Link) error {
		if err := a.ns.LinkSetMTU(own, detourMTU); err != nil {
			return err
		}
		if err := a.ns.LinkSetAlias(own, fmt.Sprintf("sluice: %v of %s", d, a.name)); err != nil {
			return err
		}
		return way.hookDevice(own)
	}}
	undo.add(way.guard.vacate)
	undo.add(way.giveBack.vacate)
	if err := way.device.open(undo); err != nil {
		return nil, err
	}
	undo.add(way.steer.vacate)
	return way, nil
}

func (w *detour) hookDevice(own netlink.Link) error {
	if err := w.guard.fill(w.place, w.ns, own); err != nil {
		return err
	}
	return w.giveBack.fill(w.place, w.ns, own)
}

// mend makes the detour whole and joins it to link, which is nil while there is
// none to join. Packets are steered only while the whole way is known to work.
func (w *detour) mend(link netlink.Link) error {
	err := w.mendDevice()
	if err != nil || link == nil {
		w.board.disconnect()
		return errors.Join(err, w.steer.vacate())
	}
	if !w.steer.filled(link) {
		w.board.disconnect()
		if err := w.steer.fill(w.place, w.ns, link); err != nil {
			return err
		}
	}
	w.board.connect(link.Attrs().Index, w.device.index)
	return nil
}

func (w *detour) mendDevice() error {
	own, err := w.device.look()
	if err != nil {
		return err
	}
	if own != nil && isUp(own) && w.guard.filled(own) && w.giveBack.filled(own) {
		return nil
	}
	w.board.disconnect()
	if own == nil {
		return w.device.replace()
	}
	if err := w.hookDevice(own); err != nil {
		return err
	}
	if err := w.ns.LinkSetUp(own); err != nil {
		return fmt.Errorf("setting %s up: %w", w.device.name, err)
	}
	return nil
}
