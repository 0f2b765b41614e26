package policy

import (
	"net/netip"
	"strings"
)

// NoPort stands for the ports of a packet that has none, such as ICMP or a fragment after the first.
const NoPort = -1

// Traits is what a rule can ask about a packet.
type Traits struct {
	Src, Dst         netip.Addr
	SrcPort, DstPort int
	VLAN             int // 0 if untagged
	Length           int // the IP length
	Proto            uint8
	DSCP             DSCP
}

// rule is one table of a class's match. A packet must meet all of it.
type rule struct {
	src, dst     addressSet
	host         addressSet // either address; its negations are folded into src and dst
	sport, dport numberSet
	port         numberSet // either port, likewise
	proto        numberSet
	dscp         numberSet
	vlan         numberSet
	length       numberSet
	items        int // in all of its lists
}

func (r *rule) matches(t *Traits) bool {
	return r.proto.contains(int(t.Proto)) &&
		r.dport.contains(t.DstPort) && r.sport.contains(t.SrcPort) &&
		(r.port.contains(t.DstPort) || r.port.contains(t.SrcPort)) &&
		r.dscp.contains(int(t.DSCP)) && r.vlan.contains(t.VLAN) && r.length.contains(t.Length) &&
		r.src.contains(t.Src) && r.dst.contains(t.Dst) &&
		(r.host.contains(t.Src) || r.host.contains(t.Dst))
}

func (r *resolver) readMatch(s *section, class *Class) {
	for _, conditions := range s.match {
		parsed := new(rule)
		for _, key := range matchKeys {
			if condition, ok := conditions[key]; ok {
				r.fail(parsed.add(condition))
				parsed.items += strings.Count(condition.text(), ",") + 1
			}
		}
		class.rules = append(class.rules, parsed)
	}
}

func (r *rule) add(condition setting) error {
	switch condition.key {
	case "src":
		return narrowAddresses(condition, &r.src, &r.src)
	case "dst":
		return narrowAddresses(condition, &r.dst, &r.dst)
	case "host":
		return narrowAddresses(condition, &r.host, &r.src, &r.dst)
	case "sport":
		return narrowNumbers(condition, portKind, &r.sport, &r.sport)
	case "dport":
		return narrowNumbers(condition, portKind, &r.dport, &r.dport)
	case "port":
		return narrowNumbers(condition, portKind, &r.port, &r.sport, &r.dport)
	case "proto":
		return narrowNumbers(condition, protoKind, &r.proto, &r.proto)
	case "dscp":
		return narrowNumbers(condition, dscpKind, &r.dscp, &r.dscp)
	case "vlan":
		return narrowNumbers(condition, vlanKind, &r.vlan, &r.vlan)
	default:
		return narrowNumbers(condition, lengthKind, &r.length, &r.length)
	}
}

// narrowAddresses applies a condition's plain items to one set, and its negated items to the others.
func narrowAddresses(condition setting, plain *addressSet, negated ...*addressSet) error {
	wanted, allowed, err := parseAddressList(condition)
	*plain = plain.intersect(wanted)
	for _, set := range negated {
		*set = set.intersect(allowed)
	}
	return err
}

// narrowNumbers is narrowAddresses for numbers.
func narrowNumbers(condition setting, kind numberKind, plain *numberSet, negated ...*numberSet) error {
	wanted, allowed, err := kind.parseList(condition)
	*plain = plain.intersect(wanted)
	for _, set := range negated {
		*set = set.intersect(allowed)
	}
	return err
}

// parseItems parses a condition's list, and sorts its items by whether they begin with "!".
func parseItems[T any](condition setting, parse func(string) ([]T, error)) (plain, negated []T, err error) {
	for item := range strings.SplitSeq(condition.text(), ",") {
		item, isNegated := strings.CutPrefix(strings.TrimSpace(item), "!")
		parsed, err := parse(strings.TrimSpace(item))
		switch {
		case err != nil:
			return nil, nil, condition.errorf("%w", err)
		case isNegated:
			negated = append(negated, parsed...)
		default:
			plain = append(plain, parsed...)
		}
	}
	return plain, negated, nil
}
