package netdev

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	bpflink "github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"

	"sluice/tun/internal/setup"
)

// Hook is a program that runs on the packets of one direction of a link.
// However the process ends, the program stops running.
type Hook interface {
	// runsOn reports whether the hook is still in place, and on this link.
	runsOn(link netlink.Link) bool
	// Close removes what is left of the hook.
	Close() error
}

// HookFunc puts a hook in place.
type HookFunc func(ns *Namespace, link netlink.Link, d Direction, program *ebpf.Program) (Hook, error)

// HookBest uses TCX where the kernel has it (from 6.6). That needs no qdisc,
// runs before every filter, and leaves nothing behind a killed process.
func HookBest(ns *Namespace, link netlink.Link, d Direction, program *ebpf.Program) (Hook, error) {
	h, err := hookTCX(bpflink.Head(), ns, link, d, program)
	if errors.Is(err, ebpf.ErrNotSupported) {
		return HookFilter(ns, link, d, program)
	}
	return h, err
}

type tcxHook struct{ bpflink.Link }

func hookTCX(anchor bpflink.Anchor, ns *Namespace, link netlink.Link, d Direction, program *ebpf.Program) (Hook, error) {
	options := bpflink.TCXOptions{Interface: link.Attrs().Index, Program: program, Attach: ebpf.AttachTCXEgress, Anchor: anchor}
	if d == Ingress {
		options.Attach = ebpf.AttachTCXIngress
	}
	var h tcxHook
	err := ns.Within(func() (err error) {
		h.Link, err = bpflink.AttachTCX(options)
		return err
	})
	if err != nil {
		if h.Link != nil { // only the way back from the namespace failed
			_ = h.Close()
		}
		return nil, fmt.Errorf("attaching to the %v of %s: %w", d, link.Attrs().Name, err)
	}
	return h, nil
}

func (h tcxHook) runsOn(link netlink.Link) bool {
	info, err := h.Info()
	return err == nil && int(info.TCX().Ifindex) == link.Attrs().Index
}

// Close detaches first, for the same reason that a device is deleted first.
func (h tcxHook) Close() error {
	_ = h.Detach()
	return h.Link.Close()
}

// AttachPoint is a place where a program should be running.
type AttachPoint struct {
	Direction Direction
	Program   *ebpf.Program
	hook      Hook // nil while the program is not attached
}

// Attached reports whether the program runs on link.
func (p *AttachPoint) Attached(link netlink.Link) bool {
	return p.hook != nil && p.hook.runsOn(link)
}

// Intact checks for the one loss that the kernel does not announce, a detached TCX link. It makes no netlink request.
func (p *AttachPoint) Intact() bool {
	if h, isTCX := p.hook.(tcxHook); isTCX {
		info, err := h.Info()
		return err == nil && info.TCX().Ifindex != 0
	}
	return p.hook != nil
}

// Attach runs the program on link, in place of any earlier link.
func (p *AttachPoint) Attach(place HookFunc, ns *Namespace, link netlink.Link) (err error) {
	if err := p.Detach(); err != nil {
		return err
	}
	p.hook, err = place(ns, link, p.Direction, p.Program)
	return err
}

// Detach removes the hook, if there is one.
func (p *AttachPoint) Detach() error {
	h := p.hook
	if h == nil {
		return nil
	}
	p.hook = nil
	return h.Close()
}

// HookLast leaves the first place to a daemon, which can tell a packet's owner only before its first trip.
func HookLast(ns *Namespace, link netlink.Link, d Direction, program *ebpf.Program) (Hook, error) {
	h, err := hookTCX(bpflink.Tail(), ns, link, d, program)
	if errors.Is(err, ebpf.ErrNotSupported) {
		return nil, setup.Refuse(errors.ErrUnsupported, "shaping one command on %s needs Linux 6.6 or later; use a daemon with a cgroup rule", link.Attrs().Name)
	}
	return h, err
}
