package exec

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"sluice/internal/daemon/spool"
)

// The exit statuses that are not the command's own. They are those of a shell, and of env and timeout.
const (
	ExitFailure   = 125
	exitCannotRun = 126
	exitNotFound  = 127
	exitSignal    = 128 // plus its number
)

// launcherVariable tells the shaper its launcher's pid, the pipe from it, and whether it made a user namespace.
const (
	launcherVariable = "SLUICE_EXEC_LAUNCHER"
	launcherFormat   = "%d %d %t"
)

// IsLaunched reports whether this process is the shaper, which calls [Run]. The launcher calls [Launch].
func IsLaunched() bool { return os.Getenv(launcherVariable) != "" }

// Launch runs this program again with the same arguments, and returns its exit status.
func Launch(needsRoot bool) int {
	return spooled(func(*spool.Writer) (int, error) { return launch(needsRoot) })
}

func launch(needsRoot bool) (int, error) {
	unprivileged := !isPrivileged()
	if unprivileged && needsRoot {
		return ExitFailure, errors.New("exec --dev needs root; use sudo, or --forward in its place")
	}
	if err := adoptOrphans(); err != nil {
		return ExitFailure, err
	}
	inherited := children() // a shell that becomes us may leave some, as for 2> >(tee log)
	signals := make(chan os.Signal, len(relayedSignals))
	notifyUnlessIgnored(signals)
	pid, pipe, err := startShaper(unprivileged)
	if err != nil {
		return ExitFailure, err
	}
	signal.Notify(signals, relayedSignals...)
	go func() {
		for each := range signals {
			_, _ = unix.Write(pipe, []byte{byte(each.(unix.Signal))}) // it fails once the shaper has ended
		}
	}()

	var status unix.WaitStatus
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		_, err = unix.Wait4(pid, &status, 0, nil)
	}
	killDescendants(inherited)
	if err == nil && status.Signaled() && !slices.Contains(relayedSignals, os.Signal(status.Signal())) {
		err = fmt.Errorf("the process that shapes the link has ended (%v), and so the command was killed", status.Signal())
	}
	if err != nil {
		return ExitFailure, err
	}
	return exitStatus(status), nil
}

// startShaper returns a pipe to it. That stays open for as long as this process lives.
func startShaper(unprivileged bool) (pid, pipe int, err error) {
	// The shaper's end keeps its number, so that it displaces no descriptor that is meant for the command.
	var ends [2]int
	if err := unix.Pipe(ends[:]); err != nil {
		return 0, 0, err
	}
	defer unix.Close(ends[0]) //nolint:errcheck // never used here
	unix.CloseOnExec(ends[1])
	attributes := &syscall.ProcAttr{
		Env:   append(os.Environ(), launcherVariable+"="+fmt.Sprintf(launcherFormat, os.Getpid(), ends[0], unprivileged)),
		Files: []uintptr{0, 1, 2},
	}
	if unprivileged {
		// The user stays who they are, and the shaper stays in this network, where it can reach their servers.
		attributes.Sys = &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}},
			AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE},
		}
	}
	if pid, err = syscall.ForkExec("/proc/self/exe", os.Args, attributes); err != nil && unprivileged {
		err = fmt.Errorf("exec needs root or user namespaces, and this system refuses the latter (%w); use sudo", err)
	} else if err != nil {
		err = fmt.Errorf("cannot start sluice again through /proc/self/exe: %w", err)
	}
	return pid, ends[1], err
}

func isPrivileged() bool {
	const needed = 1<<unix.CAP_SYS_ADMIN | 1<<unix.CAP_NET_ADMIN
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[0].Effective&needed == needed
}

func exitStatus(status unix.WaitStatus) int {
	if status.Signaled() {
		return exitSignal + int(status.Signal())
	}
	return status.ExitStatus()
}

// launcher is that process as the shaper sees it.
type launcher struct {
	pid          int
	pipe         *os.File // a byte for each signal, and the end of the file when it dies
	unprivileged bool
}

func findLauncher() (l launcher, err error) {
	var fd int
	if _, err := fmt.Sscanf(os.Getenv(launcherVariable), launcherFormat, &l.pid, &fd, &l.unprivileged); err != nil {
		return l, fmt.Errorf("%s is for Sluice's own use; unset it", launcherVariable)
	}
	unix.CloseOnExec(fd)
	l.pipe = os.NewFile(uintptr(fd), "launcher")
	// Under another name, this process survives "killall sluice" to tidy up.
	_ = os.WriteFile("/proc/self/comm", []byte("shaper"), 0)
	return l, cmp.Or(os.Unsetenv(launcherVariable), adoptOrphans())
}
