package control

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Address names a daemon. Interfaces in different network namespaces may share a name.
type Address struct {
	Netns uint64 // the namespace's inode
	Dev   string
}

func directory() string { return cmp.Or(os.Getenv("SLUICE_RUNTIME_DIR"), "/run/sluice") }

func (a Address) path() string {
	return filepath.Join(directory(), fmt.Sprintf("%d-%s.sock", a.Netns, a.Dev))
}

// Here returns the address of a daemon on an interface of this process's network namespace.
func Here(dev string) (Address, error) {
	if dev == "" || strings.Contains(dev, "/") {
		return Address{}, Refusal{fmt.Errorf("%q is not the name of an interface", dev)}
	}
	var namespace unix.Stat_t
	if err := unix.Stat("/proc/thread-self/ns/net", &namespace); err != nil {
		return Address{}, fmt.Errorf("cannot tell which network namespace this is; mount /proc: %w", err)
	}
	return Address{namespace.Ino, dev}, nil
}

// List returns the address of every daemon that is running, in any namespace.
func List() (addresses []Address, err error) {
	err = withDirectoryLocked(func(dir *os.File) error {
		names, err := dir.Readdirnames(0)
		for _, name := range names {
			inode, dev, _ := strings.Cut(strings.TrimSuffix(name, ".sock"), "-")
			netns, _ := strconv.ParseUint(inode, 10, 64)
			if a := (Address{netns, dev}); filepath.Base(a.path()) == name && !a.removeIfStale() {
				addresses = append(addresses, a)
			}
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return addresses, explainPermission(err)
}

// Listen claims an address. If another daemon has it, the error matches fs.ErrExist.
func Listen(a Address) (listener net.Listener, err error) {
	if err := os.MkdirAll(directory(), 0o700); err != nil {
		return nil, err
	}
	err = withDirectoryLocked(func(*os.File) error {
		a.removeIfStale()
		if listener, err = net.Listen("unix", a.path()); errors.Is(err, unix.EADDRINUSE) {
			return fmt.Errorf("%w: a daemon is shaping %s; change it with \"sluice set\", or stop it first", fs.ErrExist, a.Dev)
		} else if err != nil {
			return err
		}
		return os.Chmod(a.path(), 0o600)
	})
	return ownerOnly{listener}, err
}

// withDirectoryLocked keeps anyone from taking a socket for stale between its bind and its listen.
func withDirectoryLocked(do func(dir *os.File) error) error {
	dir, err := os.Open(directory())
	if err != nil {
		return err
	}
	defer dir.Close() //nolint:errcheck // only read
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX); err != nil {
		return err
	}
	return do(dir)
}

// removeIfStale removes the socket that a killed daemon left, and reports whether it was one.
func (a Address) removeIfStale() bool {
	conn, err := net.Dial("unix", a.path())
	if err == nil {
		_ = conn.Close()
	}
	return errors.Is(err, unix.ECONNREFUSED) && os.Remove(a.path()) == nil
}

func explainPermission(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return errors.New("only root can talk to the daemon; use sudo")
	}
	return err
}

// ownerOnly turns away every user but root and the daemon's own, whatever the directory's mode.
type ownerOnly struct{ net.Listener }

func (l ownerOnly) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil || isOwner(conn.(*net.UnixConn)) {
			return conn, err
		}
		_ = conn.Close()
	}
}

func isOwner(conn *net.UnixConn) (owner bool) {
	raw, err := conn.SyscallConn()
	return err == nil && raw.Control(func(fd uintptr) {
		peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		owner = err == nil && (peer.Uid == 0 || int(peer.Uid) == os.Geteuid())
	}) == nil && owner
}
