// Package ifname finds the names of an interface, which may have alternative ones beside its main name.
package ifname

import "github.com/vishvananda/netlink"

// All returns every name of the interface that has this one, with the main name first.
// It returns nil if the caller's network namespace has no such interface.
func All(name string) []string {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return nil
	}
	return append([]string{link.Attrs().Name}, link.Attrs().AltNames...)
}

// Main returns the main name of the interface that has this one, or the name itself if none has.
func Main(name string) string { return append(All(name), name)[0] }
