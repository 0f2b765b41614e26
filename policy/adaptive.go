package policy

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

const maxReflectors = 16

// Adaptive lets a direction's rate, or its pace if it has no rate, follow the link.
// A shaper keeps the written one; it is the daemon that moves it.
type Adaptive struct {
	Min, Max   Rate
	Reflectors []netip.Addr // to measure delay against; the same for both directions
}

func (a *Adaptive) String() string {
	var names []string
	for _, reflector := range a.Reflectors {
		names = append(names, reflector.String())
	}
	return fmt.Sprintf("the link between %v and %v, by the delay to %s", a.Min, a.Max, cmp.Or(strings.Join(names, ", "), "no reflector"))
}

// readReflectors returns none unless something will be probed.
func (r *resolver) readReflectors(c *Config) (reflectors []netip.Addr) {
	read(r, &section{settings: c.options}, "reflectors", &reflectors)
	if reflectors != nil && !slices.ContainsFunc(c.directions[:], func(s *section) bool { return s != nil && s.has("min_rate") }) {
		r.warn(c.options["reflectors"].Errorf("nothing is probed until a direction has a min_rate"))
		return nil
	}
	return reflectors
}

func parseReflectors(text string) (reflectors []netip.Addr, err error) {
	for word := range strings.FieldsSeq(strings.ReplaceAll(text, ",", " ")) {
		address, err := netip.ParseAddr(word)
		switch address = address.Unmap().WithZone(""); {
		case err != nil:
			return nil, fmt.Errorf("%q is not an address; write it as in 192.0.2.1 or 2001:db8::1, not as a name", word)
		case !address.IsGlobalUnicast() && !address.IsLinkLocalUnicast():
			return nil, fmt.Errorf("%v is not one host beyond the link", address)
		case slices.Contains(reflectors, address):
		case len(reflectors) == maxReflectors:
			return nil, fmt.Errorf("there are more than %d; three to six are enough", maxReflectors)
		default:
			reflectors = append(reflectors, address)
		}
	}
	return reflectors, nil
}

// readAdaptive follows the reading of the classes.
func (r *resolver) readAdaptive(root *section, reflectors []netip.Addr) {
	if !root.has("min_rate") {
		r.refuse(root, "needs a min_rate too", "max_rate")
		return
	}
	if r.err != nil {
		return
	}
	class := &r.Classes[0]
	written := limiting(cmp.Or(class.Meter.Rate, class.Pace))
	bounds := &Adaptive{Max: written, Reflectors: reflectors}
	readAt(r, root, "min_rate", &bounds.Min, written)
	read(r, root, "max_rate", &bounds.Max)
	switch {
	case written.IsZero() || class.Meter.Rate.IsZero() && class.Trace != nil:
		r.refuse(root, "needs a rate or a pace to start from", "min_rate")
	case class.Each != Neither:
		r.refuse(root, "bounds the rate of the whole link; move `each` into a class", "min_rate")
	case written.Packets || bounds.Min.Packets || bounds.Max.Packets:
		r.refuse(root, "follows a link in bits, not packets; write the rate and its bounds as in 10mbit", "min_rate")
	case bounds.Min.PerSecond() > written.PerSecond():
		r.refuse(root, fmt.Sprintf("%v is over the %v that %v starts at", bounds.Min, written, r.Direction), "min_rate")
	case bounds.Max.PerSecond() < written.PerSecond():
		r.refuse(root, fmt.Sprintf("%v is under the %v that %v starts at", bounds.Max, written, r.Direction), "max_rate")
	}
	r.Adaptive = bounds
}

func (p *Policy) checkReflectors() error {
	if given, _ := p.Classes[0].given("min_rate"); p.Adaptive != nil && len(p.Adaptive.Reflectors) == 0 {
		return given.Errorf(`needs hosts beyond the link that answer ping; name them with --reflector, or with reflectors = ["192.0.2.1"] at the top of the file`)
	}
	return nil
}
