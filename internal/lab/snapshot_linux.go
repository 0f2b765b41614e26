package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// A Snapshot lists a host's links, addresses, routes, rules, qdiscs, filters and sysctls, one to a line.
type Snapshot []string

// Snapshot records the host's network settings.
func (h *Host) Snapshot() (Snapshot, error) {
	Eventually(2*time.Second, h.hasLocalRoutes)
	for {
		var s Snapshot
		err := errors.Join(s.addLinks(h.Netlink), s.addRoutes(h.Netlink), h.Do(s.addSysctls))
		if !errors.Is(err, netlink.ErrDumpInterrupted) {
			slices.Sort(s)
			return s, err
		}
	}
}

// hasLocalRoutes reports whether the kernel has finished with new IPv6 addresses,
// whose routes it adds from a work queue even without duplicate detection.
func (h *Host) hasLocalRoutes() bool {
	addresses, addressErr := h.Netlink.AddrList(nil, netlink.FAMILY_V6)
	routes, routeErr := h.Netlink.RouteListFiltered(netlink.FAMILY_V6, &netlink.Route{Table: unix.RT_TABLE_LOCAL}, netlink.RT_FILTER_TABLE)
	for _, address := range addresses {
		link, err := h.Netlink.LinkByIndex(address.LinkIndex)
		routed := slices.ContainsFunc(routes, func(route netlink.Route) bool { return route.Dst != nil && route.Dst.IP.Equal(address.IP) })
		if err != nil || link.Attrs().RawFlags&unix.IFF_LOWER_UP != 0 && !routed {
			return false
		}
	}
	return addressErr == nil && routeErr == nil
}

// Diff lists the lines that a later snapshot has lost (-) and gained (+). It is empty if nothing changed.
func (s Snapshot) Diff(later Snapshot) string {
	var diff strings.Builder
	only := func(sign string, in, notIn Snapshot) {
		for _, line := range in {
			if _, found := slices.BinarySearch(notIn, line); !found {
				fmt.Fprintln(&diff, sign, line)
			}
		}
	}
	only("-", s, later)
	only("+", later, s)
	return diff.String()
}

func (s *Snapshot) add(format string, args ...any) { *s = append(*s, fmt.Sprintf(format, args...)) }

func (s *Snapshot) addLinks(handle *netlink.Handle) error {
	links, err := handle.LinkList()
	for _, link := range links {
		a := link.Attrs()
		s.add("link %s %s mtu %d qlen %d master %d %v", a.Name, link.Type(), a.MTU, a.TxQLen, a.MasterIndex, a.Flags)
		addresses, addressErr := handle.AddrList(link, netlink.FAMILY_ALL)
		for _, address := range addresses {
			s.add("address %s %v", a.Name, address.IPNet)
		}
		err = errors.Join(err, addressErr, s.addTrafficControl(handle, link))
	}
	return err
}

func (s *Snapshot) addTrafficControl(handle *netlink.Handle, link netlink.Link) error {
	dev := link.Attrs().Name
	qdiscs, err := handle.QdiscList(link)
	parents := []uint32{netlink.HANDLE_MIN_INGRESS, netlink.HANDLE_MIN_EGRESS}
	for _, qdisc := range qdiscs {
		a := qdisc.Attrs()
		s.add("qdisc %s %s %s parent %s", dev, qdisc.Type(), netlink.HandleStr(a.Handle), netlink.HandleStr(a.Parent))
		if a.Handle != netlink.HANDLE_NONE && a.Parent != netlink.HANDLE_INGRESS {
			parents = append(parents, a.Handle)
		}
	}
	for _, parent := range parents {
		filters, filterErr := handle.FilterList(link, parent)
		for _, filter := range filters {
			a := filter.Attrs()
			s.add("filter %s %s parent %s priority %d handle %#x", dev, filter.Type(), netlink.HandleStr(parent), a.Priority, a.Handle)
		}
		err = errors.Join(err, filterErr)
	}
	return err
}

func (s *Snapshot) addRoutes(handle *netlink.Handle) error {
	everyTable := &netlink.Route{Table: unix.RT_TABLE_UNSPEC}
	routes, err := handle.RouteListFiltered(netlink.FAMILY_ALL, everyTable, netlink.RT_FILTER_TABLE)
	for _, route := range routes {
		s.add("route %v via %v link %d table %d metric %d", route.Dst, route.Gw, route.LinkIndex, route.Table, route.Priority)
	}
	rules, ruleErr := handle.RuleList(netlink.FAMILY_ALL)
	for _, rule := range rules {
		s.add("rule family %d %v", rule.Family, rule)
	}
	return errors.Join(err, ruleErr)
}

// addSysctls records the settings of the calling thread's namespace. Read-only entries are counters, not settings.
func (s *Snapshot) addSysctls() error {
	return filepath.WalkDir("/proc/sys/net", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if strings.Contains(path, "nf_conntrack") { // these appear whenever anyone makes the kernel load the module
			return nil
		}
		info, err := entry.Info()
		if err != nil || info.Mode().Perm()&0o644 != 0o644 {
			return err
		}
		value, err := os.ReadFile(path)
		s.add("sysctl %s = %s", strings.TrimPrefix(path, "/proc/sys/"), strings.TrimSpace(string(value)))
		return err
	})
}
