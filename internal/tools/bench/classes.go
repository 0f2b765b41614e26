//go:build linux

package main

import (
	"fmt"
	"net/netip"
	"strings"

	"sluice/internal/lab"
)

// classAddress gives each class a destination. The last is the server's, and nothing is sent to the others.
func (s setting) classAddress(class int) netip.Addr {
	if class == s.classes-1 {
		return lab.Server4
	}
	return netip.AddrFrom4([4]byte{198, 18, byte(class >> 8), byte(class)})
}

// tomlClasses lets each class use the whole rate.
func (s setting) tomlClasses() string {
	var text strings.Builder
	for class := range s.classes {
		fmt.Fprintf(&text, "[[egress.class]]\nname = \"c%d\"\nmatch = [{ dst = \"%v\" }]\nrate = \"%dbit\"\n", class, s.classAddress(class), s.rate)
	}
	return text.String()
}

// htbClasses are the same below class 1:1, and are found as large installations do it: by u32, hashing the address's last byte.
func (s setting) htbClasses(burst int64) (commands [][2]string) {
	if s.classes == 0 {
		return nil
	}
	const filter = "parent 1: prio 1 protocol ip "
	commands = [][2]string{
		{"filter add", filter + "handle 2: u32 divisor 256"},
		{"filter add", filter + "u32 match ip dst 0.0.0.0/0 hashkey mask 0x000000ff at 16 link 2:"},
	}
	for class := range s.classes {
		id, address := fmt.Sprintf("1:%x", class+2), s.classAddress(class)
		commands = append(commands,
			[2]string{"class add", fmt.Sprintf("parent 1:1 classid %s htb rate %dbit burst %d cburst %[3]d quantum 65536", id, s.rate, burst)},
			[2]string{"filter add", filter + fmt.Sprintf("u32 ht 2:%x: match ip dst %v flowid %s", address.As4()[3], address, id)})
	}
	return commands
}
