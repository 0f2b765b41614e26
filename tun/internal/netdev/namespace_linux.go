package netdev

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"sluice/internal/thread"
	"sluice/tun/internal/setup"
)

// The paths of namespaces.
const (
	OwnNamespace    = "/proc/thread-self/ns/net" // the calling thread's
	NamedNamespaces = "/run/netns"               // the folder of `ip netns`
)

// Namespace is a network namespace, with a netlink connection to it.
type Namespace struct {
	*netlink.Handle
	file netns.NsHandle
}

// OpenNamespace connects to the namespace at path, and calls changed with the index
// of each link there that changes, or whose qdiscs or filters do.
func OpenNamespace(path string, changed func(index int), undo *setup.Undo) (*Namespace, error) {
	file, err := netns.GetFromPath(path)
	if err != nil {
		return nil, fmt.Errorf("opening the network namespace %s: %w", path, err)
	}
	ns := &Namespace{file: file}
	undo.Add(ns.file.Close)
	return ns, ns.Within(func() error {
		if ns.Handle, err = netlink.NewHandle(unix.NETLINK_ROUTE); err != nil {
			return fmt.Errorf("connecting to netlink: %w", err)
		}
		undo.Add(func() error { ns.Close(); return nil })
		if err := subscribe(changed, undo); err != nil {
			return fmt.Errorf("subscribing to netlink: %w", err)
		}
		return nil
	})
}

// Equal reports whether the two are the same namespace.
func (ns *Namespace) Equal(other *Namespace) bool { return ns.file.Equal(other.file) }

// Within calls f on a thread that is in the namespace. Changing namespace takes
// CAP_SYS_ADMIN, so it does that only when the thread is elsewhere.
func (ns *Namespace) Within(f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := netns.GetFromPath(OwnNamespace)
	if err != nil {
		return fmt.Errorf("opening %s: %w", OwnNamespace, err)
	}
	defer func() { _ = home.Close() }()
	if home.Equal(ns.file) {
		return f()
	}
	// In a user namespace a thread may have no right to come back.
	return thread.Do(func() error {
		switch err := netns.Set(ns.file); {
		case errors.Is(err, unix.EINVAL):
			return setup.Refuse(fs.ErrInvalid, "that file is not a network namespace; give a name from `ip netns`, or /proc/PID/ns/net")
		case err != nil:
			return setup.Refuse(err, "cannot enter the network namespace (%v); run as root (sudo), or grant CAP_SYS_ADMIN", err)
		}
		return f()
	})
}

// AddNamespace does what `ip netns add` does, unless the name is taken.
func AddNamespace(name string, undo *setup.Undo) error {
	path := filepath.Join(NamedNamespaces, name)
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	if err := shareNamedNamespaces(); err != nil {
		return err
	}
	if err := unix.Mknod(path, unix.S_IFREG, 0); err != nil {
		return err
	}
	undo.Add(func() error {
		_ = unix.Unmount(path, unix.MNT_DETACH) // its user may have deleted it
		return os.RemoveAll(path)
	})
	return thread.Do(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return err
		}
		return unix.Mount(OwnNamespace, path, "", unix.MS_BIND, "")
	})
}

// shareNamedNamespaces makes their folder a shared mount, so that `ip netns exec` pins none that is deleted.
func shareNamedNamespaces() error {
	if err := os.MkdirAll(NamedNamespaces, 0o755); err != nil { //nolint:gosec // as iproute2 makes it
		return err
	}
	share := func() error { return unix.Mount("", NamedNamespaces, "", unix.MS_SHARED|unix.MS_REC, "") }
	if err := share(); !errors.Is(err, unix.EINVAL) {
		return err
	}
	if err := unix.Mount(NamedNamespaces, NamedNamespaces, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
		return err
	}
	return share()
}

// EveryLink stands for an index when announcements have been lost.
const EveryLink = 0

// subscribe reads only the index from each announcement, because the caller then queries that link.
// The netlink library's subscription would end at an overflow; this one reports EveryLink and goes on.
func subscribe(changed func(index int), undo *setup.Undo) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	socket := os.NewFile(uintptr(fd), "netlink")
	undo.Add(socket.Close)
	if err := unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: unix.RTMGRP_LINK | unix.RTMGRP_TC}); err != nil {
		return err
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	go func() {
		for {
			index, err := nextAnnouncement(raw)
			if err != nil {
				return
			}
			changed(index)
		}
	}()
	return nil
}

// nextAnnouncement waits for an announcement. After an overflow the kernel silently drops
// them until the socket is empty, so it drains the socket before it returns EveryLink.
func nextAnnouncement(socket syscall.RawConn) (index int, err error) {
	const indexAt = unix.NLMSG_HDRLEN + 4 // in both ifinfomsg and tcmsg
	var start [indexAt + 4]byte
	closed := socket.Read(func(fd uintptr) (done bool) {
		if _, err = unix.Read(int(fd), start[:]); !errors.Is(err, unix.ENOBUFS) {
			index = int(binary.NativeEndian.Uint32(start[indexAt:]))
			return !errors.Is(err, unix.EAGAIN)
		}
		for err == nil || errors.Is(err, unix.ENOBUFS) {
			_, err = unix.Read(int(fd), start[:])
		}
		index, err = EveryLink, nil
		return true
	})
	return index, cmp.Or(closed, err)
}

// IsGone reports whether err says that a link does not exist.
func IsGone(err error) bool {
	return errors.As(err, new(netlink.LinkNotFoundError)) || errors.Is(err, unix.ENODEV)
}

// Links lists the namespace's interfaces.
func (ns *Namespace) Links() ([]netlink.Link, error) { return retryDump(ns.LinkList) }

// retryDump repeats a netlink dump that a change interrupted.
func retryDump[T any](list func() ([]T, error)) (items []T, err error) {
	for range 10 {
		if items, err = list(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return items, err
}

// CheckNetAdmin refuses a thread that may not manage interfaces.
func CheckNetAdmin() error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return fmt.Errorf("reading this process's capabilities: %w", err)
	}
	if sets[0].Effective&(1<<unix.CAP_NET_ADMIN) == 0 {
		return setup.Refuse(fs.ErrPermission, "not permitted to manage interfaces; run as root (sudo), or grant CAP_NET_ADMIN and CAP_BPF")
	}
	return nil
}
