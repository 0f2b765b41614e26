package exec

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sluice/internal/cgroup"
)

const cgroupPrefix = "sluice-exec-"

// ownCgroup is below ours, so that a service's limits, and a daemon's rules for it, still hold for the command.
type ownCgroup struct {
	folder *os.File // locked for as long as we live
}

func makeCgroup() (*ownCgroup, error) {
	parent, err := presentCgroup()
	if err != nil {
		return nil, err
	}
	// Another exec may remove it as stale before it is locked.
	for {
		path, err := os.MkdirTemp(parent, cgroupPrefix)
		if err == nil {
			err = os.Chmod(path, 0o755) //nolint:gosec // programs read their cgroup's limits
		}
		var folder *os.File
		if err == nil {
			folder, err = lockCgroup(path)
		}
		if err == nil {
			return &ownCgroup{folder}, nil
		} else if path == "" || !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.EWOULDBLOCK) {
			return nil, fmt.Errorf("exec --dev needs a cgroup for the command: %w", err)
		}
	}
}

func presentCgroup() (string, error) {
	root, err := cgroup.Root()
	if err != nil {
		return "", err
	}
	memberships, err := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(memberships)) {
		if path, ok := strings.CutPrefix(strings.TrimSpace(line), "0::"); ok {
			return filepath.Join(root, path), nil
		}
	}
	return "", cmp.Or(err, errors.New("this process is in no cgroup v2"))
}

func lockCgroup(path string) (*os.File, error) {
	folder, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.Access(path, unix.F_OK)); err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	return folder, nil
}

// removeStaleCgroups tidies up after execs that were killed. What it cannot remove affects no traffic.
func removeStaleCgroups() {
	parent, err := presentCgroup()
	if err != nil {
		return
	}
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), cgroupPrefix) {
			continue
		}
		if folder, err := lockCgroup(filepath.Join(parent, entry.Name())); err == nil {
			_, _ = removeCgroup(folder.Name()), folder.Close()
		}
	}
}

// removeCgroup ends what is in it and below it.
func removeCgroup(path string) (err error) {
	_ = os.WriteFile(filepath.Join(path, "cgroup.kill"), []byte("1"), 0) // if that mattered, removing it fails
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		if entry.IsDir() {
			_ = removeCgroup(filepath.Join(path, entry.Name()))
		}
	}
	for deadline := time.Now().Add(abandonAfter); ; time.Sleep(reapInterval) {
		if err = os.Remove(path); !errors.Is(err, unix.EBUSY) || time.Now().After(deadline) {
			return err
		}
	}
}
