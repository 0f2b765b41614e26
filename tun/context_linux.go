package tun

import (
	"errors"
	"fmt"
	"io/fs"

	"sluice/internal/cgroup"
	"sluice/internal/conntrack"
	"sluice/internal/packet"
)

// Context is what the kernel knew about a packet: always its interface, mark
// and priority, and whatever else [Port.Gather] has asked for.
type Context = packet.Context

// Framing says what comes before the IP header in the port's frames, as package shaper names it.
func (p *Port) Framing() packet.Framing {
	switch {
	case p.Virtio && p.Ethernet:
		return packet.VirtioEthernet
	case p.Virtio:
		return packet.VirtioIP
	case p.Ethernet:
		return packet.Ethernet
	}
	return packet.IP
}

// Extras are the parts of a context that a link may lack, or that cost something to gather. Each is named as its key in a policy.
type Extras struct {
	Mark, User, Cgroup, Ctmark, NAT bool

	// BudgetExempt keeps the daemon's own connections from the port. Its probes never come there.
	BudgetExempt bool
}

// Gather says which extras the port's contexts carry from now on. An error names the key
// that this host cannot serve, and then nothing has changed. Any goroutine may call it.
func (p *Port) Gather(want Extras) error {
	p.link.mu.Lock()
	defer p.link.mu.Unlock()
	if p.link.closed {
		return fs.ErrClosed
	}
	for _, extra := range []struct {
		key     string
		wanted  bool
		prepare func() error
	}{
		{"mark", want.Mark, func() error { return nil }},
		{"user", want.User, p.prepareOwner},
		{"cgroup", want.Cgroup, p.prepareCgroups},
		{"ctmark", want.Ctmark, p.prepareConntrack},
		{"nat", want.NAT, p.prepareConntrack},
	} {
		if !extra.wanted {
			continue
		}
		if p.programs == nil {
			return refuse(errors.ErrUnsupported, "%s: packets carry no context here, as on a test interface; shape a real one with --dev", extra.key)
		}
		if err := extra.prepare(); err != nil {
			return fmt.Errorf("%s: %w", extra.key, err)
		}
	}
	if p.exemptsConnections.Store(want.BudgetExempt); p.programs != nil {
		p.gather(want)
	}
	return nil
}

func (p *Port) prepareOwner() error { return p.programs.loadOwner() }

func (p *Port) prepareCgroups() error {
	if err := p.prepareOwner(); err != nil || p.programs.cgroups.Load() != nil {
		return err
	}
	paths, err := cgroup.Open()
	if err == nil {
		p.programs.cgroups.Store(paths)
		p.programs.undo.add(paths.Close)
	}
	return err
}

func (p *Port) prepareConntrack() error {
	if p.programs.conntrack.Load() != nil {
		return nil
	}
	return p.source.ns.within(func() error {
		table, err := conntrack.Open(p.programs.direction == Egress)
		if err != nil {
			return refuse(err, "conntrack does not answer (%v); run `modprobe nf_conntrack_netlink`, and grant CAP_NET_ADMIN", err)
		}
		p.programs.conntrack.Store(table)
		p.programs.undo.add(table.Close)
		return nil
	})
}

func (p *Port) gather(want Extras) {
	shared := p.entry.shared()
	for word, wanted := range map[*uint32]bool{
		&shared.GatherOwner: want.User || want.Cgroup, &shared.GatherCgroup: want.Cgroup, &shared.GatherConntrack: want.Ctmark || want.NAT,
		&shared.ExemptConnections: want.BudgetExempt,
	} {
		if wanted {
			p.programs.set(word, 1)
		} else {
			p.programs.set(word, 0)
		}
	}
}
