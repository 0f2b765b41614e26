package lab

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"sluice/internal/thread"
)

// A Lab owns hosts and everything that runs in them. The zero value is empty and ready.
type Lab struct {
	mu         sync.Mutex
	undo       []func()
	runtimeDir string
}

// Close ends the lab's programs and removes its hosts.
func (l *Lab) Close() {
	l.mu.Lock()
	undo := l.undo
	l.undo = nil
	l.mu.Unlock()
	for _, step := range slices.Backward(undo) {
		step()
	}
}

func (l *Lab) onClose(step func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.undo = append(l.undo, step)
}

// A Host is a network namespace.
type Host struct {
	Name    string
	Netlink *netlink.Handle // acts inside the host, from any goroutine

	lab       *Lab
	namespace netns.NsHandle
	// The kernel sends the parent-death signal when the forking thread ends, so
	// programs are forked by one thread that lives as long as the host.
	resident chan func()
}

// NewHost adds a host that has only its loopback interface.
func (l *Lab) NewHost(name string) (*Host, error) {
	h := &Host{Name: name, lab: l, resident: make(chan func())}
	created := make(chan error)
	thread.Go(func() {
		var err error
		h.namespace, err = netns.New()
		created <- err
		if err != nil {
			return
		}
		for job := range h.resident {
			job()
		}
	})
	if err := <-created; err != nil {
		return nil, fmt.Errorf("create a network namespace: %w", err)
	}
	l.onClose(func() {
		close(h.resident)
		_ = h.namespace.Close()
	})
	if err := h.Do(h.boot); err != nil {
		return nil, fmt.Errorf("set up host %s: %w", name, err)
	}
	return h, nil
}

func (h *Host) boot() (err error) {
	if h.Netlink, err = netlink.NewHandle(unix.NETLINK_ROUTE); err != nil {
		return err
	}
	h.lab.onClose(h.Netlink.Close)
	// Duplicate address detection would hold back IPv6 for a second on each link.
	if err := h.Sysctl("net/ipv6/conf/default/accept_dad", "0"); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return h.SetUp("lo", true)
}

// Do runs f inside the host. Sockets and devices that f opens stay in the host
// wherever they are used later; goroutines that f starts are outside it.
func (h *Host) Do(f func() error) error {
	return thread.Do(func() error {
		if err := netns.Set(h.namespace); err != nil {
			return err
		}
		return f()
	})
}

// Open is Do for a function that returns something, such as a socket.
func Open[T any](h *Host, open func() (T, error)) (T, error) {
	var opened T
	err := h.Do(func() (err error) {
		opened, err = open()
		return err
	})
	return opened, err
}

// Path names the host's namespace to other programs, as in sluice run --netns.
func (h *Host) Path() string {
	return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), int(h.namespace))
}

// Sysctl changes one of the host's settings, named as in "net/ipv4/ip_forward".
func (h *Host) Sysctl(name, value string) error {
	if !strings.HasPrefix(filepath.Clean(name), "net/") {
		return fmt.Errorf("sysctl %s belongs to the whole machine; only net/ is the host's own", name)
	}
	return h.Do(func() error {
		return os.WriteFile(filepath.Join("/proc/sys", name), []byte(value), 0)
	})
}

// Dial is net.Dial inside the host, for a literal address.
func (h *Host) Dial(network, address string) (net.Conn, error) {
	return Open(h, func() (net.Conn, error) { return net.DialTimeout(network, address, patience) })
}

// Listen is net.Listen inside the host.
func (h *Host) Listen(network, address string) (net.Listener, error) {
	return Open(h, func() (net.Listener, error) { return net.Listen(network, address) })
}
