package daemon

import (
	"context"
	"slices"

	"github.com/vishvananda/netlink"

	"sluice/internal/daemon/control"
	"sluice/internal/daemon/ifname"
	"sluice/internal/settings"
)

// checkLockOut refuses a change that would cut off the ssh session that asks for it. The caller holds changing.
func (s *service) checkLockOut(ctx context.Context, next settings.Settings) error {
	shell, remote := control.CallersShell(ctx)
	in := s.instance.Load()
	if !remote || in == nil || s.options.DryRun || s.options.Exec != nil || !carries(s.Dev, shell) {
		return nil
	}
	return s.settings.CheckLockOut(next, shell, in.State().MTU)
}

// carries reports whether the shell is on this host, and is answered through the interface.
func carries(dev string, shell settings.Shell) bool {
	client, server := shell.Client.Addr(), shell.Server.Addr()
	own, _ := netlink.AddrList(nil, netlink.FAMILY_ALL) // without them, the warning remains
	if !slices.ContainsFunc(own, func(a netlink.Addr) bool { return a.IP.Equal(server.AsSlice()) }) {
		return false
	}
	if client.Zone() != "" {
		return ifname.Main(client.Zone()) == ifname.Main(dev)
	}
	link, err := netlink.LinkByName(dev)
	if err != nil {
		return false
	}
	routes, _ := netlink.RouteGetWithOptions(client.AsSlice(), &netlink.RouteGetOptions{SrcAddr: server.AsSlice()})
	return slices.ContainsFunc(routes, func(r netlink.Route) bool { return r.LinkIndex == link.Attrs().Index })
}
