package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// rootlessVariable tells the demo that it has already been restarted in a user namespace.
const rootlessVariable = "SLUICE_DEMO_ROOTLESS"

// Run shows the demo in the best way that the machine allows: live, live in
// a user namespace, or as a replay. The running program must be sluice itself.
func Run(ctx context.Context, out io.Writer) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := unix.Access("/dev/net/tun", unix.R_OK|unix.W_OK); err != nil {
		return replay(ctx, out, fmt.Sprintf("/dev/net/tun cannot be opened (%v)", err))
	}
	rootless := os.Getenv(rootlessVariable) != ""
	live, err := newLiveNetwork(self)
	switch {
	case errors.Is(err, os.ErrPermission) && !rootless:
		return restartRootless(ctx, out, self)
	case errors.Is(err, os.ErrPermission):
		return replay(ctx, out, "this system gives user namespaces no network of their own; try sudo")
	case err != nil:
		return replay(ctx, out, err.Error())
	}
	defer live.Close()

	how := "Live"
	if rootless {
		how = "Live, in a user namespace"
	}
	return present(ctx, out, live, wording{
		opening: how + ": real packets between two throw-away hosts, with Sluice on the TUN link that joins them. This machine's own network is not touched.",
		bulk:    "a TCP download",
		closing: "Every byte of the downloads arrived intact. Nothing is left behind.",
	})
}

// restartRootless runs the demo again as root of a new user namespace.
func restartRootless(ctx context.Context, out io.Writer, self string) error {
	cmd := exec.CommandContext(ctx, self, "demo")
	cmd.Env = append(os.Environ(), rootlessVariable+"=1")
	cmd.Stdout, cmd.Stderr = out, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
		Pdeathsig:   syscall.SIGTERM,
	}
	runtime.LockOSThread() // The parent-death signal follows the thread that forks.
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return replay(ctx, out, "it needs root or user namespaces, and has neither; try sudo")
	}
	if err := cmd.Wait(); err != nil && ctx.Err() == nil {
		return fmt.Errorf("the demo in its user namespace: %w", err)
	}
	return nil
}
