package instance

import (
	"fmt"
	"slices"
	"strings"

	"sluice/internal/daemon/device"
	"sluice/internal/packet"
	"sluice/policy"
)

// extrasFor returns what packets must carry for any of the policies.
func extrasFor(policies ...*policy.Policy) device.Extras {
	uses := func(key string) bool {
		return slices.ContainsFunc(policies, func(p *policy.Policy) bool { return slices.Contains(p.ContextKeys(), key) })
	}
	return device.Extras{Mark: uses("mark"), User: uses("user"), Cgroup: uses("cgroup"), Ctmark: uses("ctmark"), NAT: uses("nat"), BudgetExempt: policies[len(policies)-1].BudgetExempt}
}

// prepareContext has packets carry what the next policies read, as well as
// what the present ones do. Its error names the key that the link cannot serve.
func (in *Instance) prepareContext(next []*policy.Policy) error {
	for _, d := range in.directions {
		d.asked = nil
	}
	for i, p := range next {
		port := in.link.Port(p.Direction)
		for _, key := range p.ContextKeys() {
			if framing := port.Framing(); strings.HasSuffix(key, "mac") && framing != packet.Ethernet && framing != packet.VirtioEthernet {
				return fmt.Errorf("%s: packets have no MAC addresses on this interface; match src or dst instead", key)
			}
		}
		if err := port.Gather(extrasFor(in.policies[i], p)); err != nil {
			return err
		}
	}
	return nil
}

// gather has packets carry what the policies read and no more, but for their owners while top or a capture looks on.
func (in *Instance) gather() {
	for i, d := range in.directions {
		needed := extrasFor(in.policies[i])
		withUser, withCgroup := needed, needed
		if d.capturing.Load() > 0 || d.sampler.isWatched() {
			withUser.User, withCgroup.User, withCgroup.Cgroup = true, true, true
		}
		// Asking takes a lock that the setting up of other interfaces holds for long.
		if d.asked != nil && *d.asked == withCgroup {
			continue
		}
		d.asked = new(withCgroup)
		// The last has been prepared, so it cannot fail.
		for _, d.gathered = range slices.Compact([]device.Extras{withCgroup, withUser, needed}) {
			if d.port.Gather(d.gathered) == nil {
				break
			}
		}
	}
}

// gatherForCapture returns the note of a capture's first record.
func (in *Instance) gatherForCapture(d *direction) (note string) {
	d.capturing.Add(1)
	in.gather()
	note = d.name.String() + " mark"
	if d.gathered.User {
		note += " user"
	}
	if d.gathered.Cgroup {
		note += " cgroup"
	}
	if d.gathered.Ctmark || d.gathered.NAT {
		note += " ctmark nat"
	}
	return note
}
