package exec

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// What the command leaves running may finish by itself, then gets SIGTERM, then SIGKILL.
const (
	termAfter    = 100 * time.Millisecond
	killAfter    = time.Second
	abandonAfter = time.Second // of a process that is stuck in the kernel, or not ours to kill
	reapInterval = 5 * time.Millisecond
)

// adoptOrphans makes this process the parent of each descendant that loses its own. So ending
// children until there are none ends every descendant, and no pid is reused before we have reaped it.
func adoptOrphans() error {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("becoming the reaper of the command's children: %w", err)
	}
	return nil
}

func children() (pids []int) {
	if err := unix.Waitid(unix.P_ALL, 0, new(unix.Siginfo), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil); errors.Is(err, unix.ECHILD) {
		return nil
	}
	all, _ := procfs.AllProcs() // we were started through /proc
	for _, process := range all {
		if stat, err := process.Stat(); err == nil && stat.PPID == os.Getpid() {
			pids = append(pids, process.PID)
		}
	}
	return pids
}

// endDescendants reports whether any had to be told to end.
func endDescendants() bool {
	if signalDescendants(0, termAfter, nil) {
		return false
	}
	if !signalDescendants(unix.SIGTERM, killAfter, nil) {
		killDescendants(nil)
	}
	return true
}

func killDescendants(spared []int) { signalDescendants(unix.SIGKILL, abandonAfter, spared) }

// signalDescendants sends each child one signal, and reports whether all ended in time.
func signalDescendants(signal unix.Signal, within time.Duration, spared []int) bool {
	signalled := map[int]bool{}
	for deadline := time.Now().Add(within); ; time.Sleep(reapInterval) {
		pids := slices.DeleteFunc(children(), func(pid int) bool { return slices.Contains(spared, pid) })
		if len(pids) == 0 {
			return true
		}
		foundNew := false
		for _, pid := range pids {
			if reaped, _ := unix.Wait4(pid, nil, unix.WNOHANG, nil); reaped == pid {
				delete(signalled, pid)
				foundNew = true
			} else if !signalled[pid] {
				signalled[pid], foundNew = true, true
				_ = unix.Kill(pid, signal) // the deadline covers a failure
			}
		}
		// A deep tree dies a level at a time, so SIGKILL goes on for as long as it has an effect.
		if time.Now().After(deadline) && (!foundNew || signal != unix.SIGKILL) {
			return false
		}
	}
}
