package bpf

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"sluice/tun/internal/setup"
)

// Explain turns an error of the bpf system call into one line that says what to do.
func Explain(err error) error {
	var errno unix.Errno
	var verifier *ebpf.VerifierError
	switch {
	// The verifier's own refusals bear EPERM and EACCES too, but come with a log.
	case errors.As(err, &verifier) && len(verifier.Log) > 0:
		return setup.Refuse(err, "the kernel's eBPF verifier rejected a program (%v); that is a fault in sluice, so please report it with `uname -r`", err)
	case errors.As(err, &errno) && (errno == unix.EPERM || errno == unix.ENOSYS):
		return setup.Refuse(err, "the kernel refused eBPF (%v); run as root or with CAP_BPF outside any user namespace "+
			"(before Linux 5.11 also raise `ulimit -l`), or use --tun, which needs no eBPF", errno)
	case errors.Is(err, ebpf.ErrNotSupported), errno == unix.EINVAL:
		return setup.Refuse(err, "the kernel refused eBPF (%v); use Linux 5.10 or later, or --tun, which needs no eBPF", err)
	}
	return fmt.Errorf("loading eBPF: %w", err)
}
