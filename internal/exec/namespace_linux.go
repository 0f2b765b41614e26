package exec

import (
	"fmt"
	"net/netip"
	"os"

	"github.com/prometheus/procfs"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"sluice/internal/thread"
)

// namespace is a network namespace without a name. It lasts until this process and the command have ended.
type namespace struct {
	*netlink.Handle
	file netns.NsHandle
}

func newNamespace() (ns namespace, err error) {
	err = thread.Do(func() (err error) {
		if ns.file, err = netns.New(); err == nil {
			ns.Handle, err = netlink.NewHandle(unix.NETLINK_ROUTE)
		}
		return err
	})
	if err != nil {
		return ns, fmt.Errorf("cannot make a network namespace (%w); use sudo, or in a container grant CAP_SYS_ADMIN and CAP_NET_ADMIN", err)
	}
	return ns, nil
}

// do calls f inside the namespace. The sockets that f opens stay there.
func (ns namespace) do(f func() error) error {
	return thread.Do(func() error {
		if err := netns.Set(ns.file); err != nil {
			return err
		}
		return f()
	})
}

func (ns namespace) path() string { return fmt.Sprint("/proc/self/fd/", int(ns.file)) }

func (ns namespace) sysctl(name, value string) error {
	return ns.do(func() error { return os.WriteFile("/proc/sys/net/"+name, []byte(value), 0) })
}

// hasIPv6 reports whether a new device of the calling thread's namespace can have it.
func hasIPv6() bool {
	disabled, _ := os.ReadFile("/proc/sys/net/ipv6/conf/default/disable_ipv6") // a kernel without IPv6 lacks the file
	return string(disabled) == "0\n"
}

// tcpQueues sums the bytes that are not yet acknowledged, and those not yet read.
func (ns namespace) tcpQueues() (sending, receiving int64) {
	_ = ns.do(func() error {
		proc, err := procfs.NewFS("/proc/thread-self")
		if err != nil {
			return err
		}
		for _, list := range []func() (procfs.NetTCP, error){proc.NetTCP, proc.NetTCP6} { //nolint:staticcheck // deprecated for being slow with many sockets, and one command has few
			sockets, _ := list() // there may be no IPv6
			for _, socket := range sockets {
				sending, receiving = sending+int64(socket.TxQueue), receiving+int64(socket.RxQueue)
			}
		}
		return nil
	})
	return sending, receiving
}

func addRoutes(in *netlink.Handle, dev string, to []netip.Addr) error {
	link, err := in.LinkByName(dev)
	for _, addr := range to {
		if err == nil {
			err = in.RouteAdd(&netlink.Route{LinkIndex: link.Attrs().Index, Dst: netipx.AddrIPNet(addr), Scope: netlink.SCOPE_LINK})
		}
	}
	return err
}
