package statefile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sluice/internal/controller"
)

// Sweep removes the state files that no daemon holds and in which nothing can count any
// more, with their locks. It leaves whatever it cannot read as one, and returns how many went.
func Sweep(dir string, now time.Time) (removed int) {
	entries, _ := os.ReadDir(dir) // there is none before the first quota
	for _, entry := range entries {
		name, isLock := strings.CutSuffix(entry.Name(), ".lock")
		if isLock && removeIfUnused(filepath.Join(dir, name), now.Add(-controller.UnusedRetention)) {
			removed++
		}
	}
	return removed
}

func removeIfUnused(path string, since time.Time) bool {
	info, err := os.Lstat(path + ".json")
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxFileBytes || info.ModTime().After(since) {
		return false
	}
	folder, err := lockFolder(filepath.Dir(path), unix.LOCK_EX|unix.LOCK_NB)
	if err != nil {
		return false
	}
	defer func() { _ = folder.Close() }() // nothing was written
	lock, err := openLocked(path+".lock", os.O_RDWR|unix.O_NOFOLLOW, unix.LOCK_EX|unix.LOCK_NB)
	if err != nil {
		return false
	}
	defer func() { _ = lock.Close() }() // nothing was written
	if !hasLapsed(path+".json", since) {
		return false
	}
	_ = os.Remove(path + previousEnding) // an earlier release kept none
	return os.Remove(path+".json") == nil && os.Remove(path+".lock") == nil
}

// hasLapsed reports whether a file is sound, and has no record later than since.
func hasLapsed(path string, since time.Time) bool {
	state, err := read(path)
	for _, r := range state {
		if r.At.After(since) {
			return false
		}
	}
	return err == nil
}

// lockFolder keeps a sweep and a claim apart. Else a daemon could take the sweep for another daemon, or lock a file that has just been removed.
func lockFolder(dir string, how int) (*os.File, error) { return openLocked(dir, os.O_RDONLY, how) }

// openLocked takes a lock that lasts until the file is closed.
func openLocked(path string, flags, how int) (*os.File, error) {
	file, err := os.OpenFile(path, flags, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), how); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot lock %s: %w", path, err), file.Close())
	}
	return file, nil
}
