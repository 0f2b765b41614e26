package tun

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// refusal is one line that says what to do. It wraps its cause without printing it.
type refusal struct {
	line  string
	cause error
}

func (r refusal) Error() string { return r.line }
func (r refusal) Unwrap() error { return r.cause }

func refuse(cause error, format string, args ...any) error {
	return refusal{fmt.Sprintf(format, args...), cause}
}

// checkName applies the kernel's rules, because water would cut a long name
// silently and the kernel would read a % as a pattern.
func checkName(name string) error {
	const longest = unix.IFNAMSIZ - 1
	switch {
	case len(name) > longest:
		return refuse(fs.ErrInvalid, "the interface name %q is too long; use at most %d bytes", name, longest)
	case name == "" || name == "." || name == ".." || strings.ContainsAny(name, "/:% \t\n\v\f\r\x00"):
		return refuse(fs.ErrInvalid, "%q cannot name an interface; use letters, digits and dashes", name)
	}
	return nil
}

func checkNetAdmin() error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return fmt.Errorf("reading this process's capabilities: %w", err)
	}
	if sets[0].Effective&(1<<unix.CAP_NET_ADMIN) == 0 {
		return refuse(fs.ErrPermission, "not permitted to manage interfaces; run as root (sudo), or grant CAP_NET_ADMIN and CAP_BPF")
	}
	return nil
}

func explainDriver(err error) error {
	switch {
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENODEV), errors.Is(err, unix.ENXIO):
		return refuse(err, "%s is missing; run `modprobe tun`, or give the container that device", driverPath)
	case errors.Is(err, fs.ErrPermission):
		return refuse(err, "not permitted to open %s; run as root (sudo), or allow the service or container that device", driverPath)
	}
	return fmt.Errorf("opening %s: %w", driverPath, err)
}

func explainBPF(err error) error {
	var errno unix.Errno
	var verifier *ebpf.VerifierError
	switch {
	// The verifier's own refusals bear EPERM and EACCES too, but come with a log.
	case errors.As(err, &verifier) && len(verifier.Log) > 0:
		return refuse(err, "the kernel's eBPF verifier rejected a program (%v); that is a fault in sluice, so please report it with `uname -r`", err)
	case errors.As(err, &errno) && (errno == unix.EPERM || errno == unix.ENOSYS):
		return refuse(err, "the kernel refused eBPF (%v); run as root or with CAP_BPF outside any user namespace "+
			"(before Linux 5.11 also raise `ulimit -l`), or use --tun, which needs no eBPF", errno)
	case errors.Is(err, ebpf.ErrNotSupported), errno == unix.EINVAL:
		return refuse(err, "the kernel refused eBPF (%v); use Linux 5.10 or later, or --tun, which needs no eBPF", err)
	}
	return fmt.Errorf("loading eBPF: %w", err)
}
