package policy

import (
	"fmt"
	"net/netip"
	"strings"
)

var traitKeys = []string{"src", "dst", "proto", "sport", "dport", "dscp", "vlan", "length"}

// ParseTraits reads the description of a packet, such as "proto=udp dport=5060
// src=192.0.2.7". Addresses and ports that it leaves out are absent, the length
// is 1500, and the protocol is TCP.
func ParseTraits(text string) (Traits, error) {
	const tcp, fullLength = 6, 1500
	t := Traits{SrcPort: NoPort, DstPort: NoPort, Proto: tcp, Length: fullLength}
	words := strings.Fields(strings.NewReplacer("=", " ", ",", " ").Replace(text))
	if len(words) == 0 || len(words)%2 != 0 {
		return Traits{}, fmt.Errorf(`%q does not describe a packet; write keys and values, as in "proto=udp dport=5060 src=192.0.2.7"`, text)
	}
	for ; len(words) > 0; words = words[2:] {
		if err := t.set(strings.ToLower(words[0]), words[1]); err != nil {
			return Traits{}, fmt.Errorf("%q: %w", words[0], err)
		}
	}
	return t, nil
}

func (t *Traits) set(key, word string) (err error) {
	number := func(kind numberKind) int {
		spans := kind.parseOne(word)
		if spans == nil {
			err = fmt.Errorf("%q is not one value from 0 to %d, or its name", word, kind.most)
			return 0
		}
		return spans[0].low
	}
	switch key {
	case "src":
		t.Src, err = netip.ParseAddr(word)
	case "dst":
		t.Dst, err = netip.ParseAddr(word)
	case "proto":
		t.Proto = uint8(number(protoKind))
	case "sport":
		t.SrcPort = number(portKind)
	case "dport":
		t.DstPort = number(portKind)
	case "dscp":
		t.DSCP = DSCP(number(dscpKind))
	case "vlan":
		t.VLAN = number(vlanKind)
	case "length":
		t.Length = number(lengthKind)
	default:
		err = fmt.Errorf("unknown key; %s", suggest(key, traitKeys))
	}
	return err
}
