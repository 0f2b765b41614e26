package units

import (
	"fmt"
	"net/netip"
	"strings"

	"go4.org/netipx"

	"sluice/policy/internal/words"
)

// ParseAddressRange reads an address, a prefix, or two addresses joined by "-".
func ParseAddressRange(item string) (netipx.IPRange, error) {
	var r netipx.IPRange
	switch text := words.WithoutSpaces(item); {
	case strings.Contains(text, "%"): // a packet carries no zone
	case strings.Contains(text, "-"):
		r, _ = netipx.ParseIPRange(text)
	case strings.Contains(text, "/"):
		prefix, _ := netip.ParsePrefix(text)
		r = netipx.RangeOfPrefix(prefix)
	default:
		addr, _ := netip.ParseAddr(text)
		r = netipx.IPRangeFrom(addr, addr)
	}
	if !r.IsValid() {
		return r, fmt.Errorf(`%q is not an address, a prefix or a range; write it as in "192.0.2.7", "2001:db8::/32" or "192.0.2.10-192.0.2.20"`, item)
	}
	return r, nil
}
