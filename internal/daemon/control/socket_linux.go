package control

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Our own commands hold the folder's lock for well under a millisecond for each socket.
const (
	lockTimeout = 2 * time.Second
	lockRetry   = 5 * time.Millisecond

	execLockTimeout = 30 * time.Second // dozens may start at once, on a machine that has no time for them
)

// ErrLocked is matched by the error of Listen when another process keeps the folder locked.
var ErrLocked = errors.New("another process holds a lock on the runtime folder")

// Socket is a daemon's listener.
type Socket struct {
	*net.UnixListener
	address Address
	file    fs.FileInfo
}

// Taken says who has an address. It matches fs.ErrExist, without speaking of a file.
type Taken string

func (t Taken) Error() string { return string(t) }
func (Taken) Unwrap() error   { return fs.ErrExist }

func (a Address) taken() Taken {
	if a.isExec() {
		return Taken("another exec is called " + a.Dev + "; choose another --name")
	}
	return Taken("a daemon is shaping " + a.Dev + `; change it with "sluice set", or stop it first`)
}

// Listen claims an address. If another daemon has it, the error matches fs.ErrExist.
func Listen(ctx context.Context, a Address) (s *Socket, err error) {
	// An exec that ends takes its folder with it, perhaps just as another begins.
	for range 5 {
		if s, err = listen(ctx, a); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return s, err
}

func listen(ctx context.Context, a Address) (*Socket, error) {
	s := &Socket{address: a}
	err := a.claim(ctx, func() (err error) {
		s.UnixListener, err = net.ListenUnix("unix", &net.UnixAddr{Name: a.path()})
		return err
	})
	if err != nil {
		return nil, err
	}
	s.SetUnlinkOnClose(false)
	if s.file, err = os.Stat(a.path()); err == nil {
		err = os.Chmod(a.path(), 0o600)
	}
	if err == nil && a.exec.hasGuest() {
		err = os.Lchown(a.path(), a.exec.user.UID, a.exec.user.GID)
	}
	if err != nil {
		return nil, errors.Join(err, s.UnixListener.Close())
	}
	return s, nil
}

// Link claims a further address for the socket, with the errors of Listen.
func (s *Socket) Link(ctx context.Context, a Address) error {
	return a.claim(ctx, func() error { return os.Link(s.address.path(), a.path()) })
}

// claim has create make the address's file, while the folder is locked and clear of stale ones.
func (a Address) claim(ctx context.Context, create func() error) error {
	if err := a.makeFolder(); err != nil {
		return err
	}
	dir, err := os.Open(a.folder())
	if err != nil {
		return err
	}
	defer dir.Close() //nolint:errcheck // only read; closing unlocks it
	patience := lockTimeout
	if a.isExec() {
		patience = execLockTimeout
	}
	if err := lock(ctx, dir, patience); err != nil {
		return err
	}
	a.removeIfStale()
	if a.isExec() {
		a.removeStaleExecs()
	} else if other, found := a.underAnotherName(); found { // as when it has been renamed, and keeps its old name too
		return other.taken()
	}
	if err = create(); errors.Is(err, unix.EADDRINUSE) || errors.Is(err, unix.EEXIST) {
		return a.taken()
	}
	return err
}

// Has reports whether an address's file is there, and is this socket.
func (s *Socket) Has(a Address) bool {
	file, err := os.Stat(a.path())
	return err == nil && os.SameFile(file, s.file)
}

// Unlink removes an address's file, unless that has become another socket's.
func (s *Socket) Unlink(a Address) {
	if s.Has(a) {
		_ = os.Remove(a.path()) // if it stays, the next daemon removes it
	}
}

// FolderWatch tells when sockets may have been deleted, for less than it costs to ask hundreds. The zero value is ready for use.
type FolderWatch struct{ last fs.FileInfo }

// MayHaveChanged reports whether the folder of an address may differ from what it was at the last call.
func (w *FolderWatch) MayHaveChanged(a Address) bool {
	const coarsestClock = 2 * time.Second // of file systems: a later change can bear the same time
	last := w.last
	if w.last, _ = os.Stat(a.folder()); w.last == nil || last == nil {
		return true
	}
	changed := w.last.ModTime()
	return !os.SameFile(last, w.last) || !changed.Equal(last.ModTime()) || time.Since(changed) < coarsestClock
}

// Close unlinks the address that was given to Listen.
func (s *Socket) Close() error {
	s.Unlink(s.address)
	if s.address.exec.folder != "" {
		_ = os.Remove(s.address.exec.folder) // if it is empty
	}
	return s.UnixListener.Close()
}

// lock keeps anyone from taking a socket for stale between its bind and its listen.
func lock(ctx context.Context, dir *os.File, patience time.Duration) error {
	for timeout := time.After(patience); ; {
		if err := tryLock(dir); !errors.Is(err, unix.EWOULDBLOCK) {
			return err
		}
		select {
		case <-time.After(lockRetry):
		case <-ctx.Done():
			return ctx.Err()
		case <-timeout:
			return fmt.Errorf("%w %s; \"lslocks\" names it", ErrLocked, dir.Name())
		}
	}
}

func tryLock(dir *os.File) error { return unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB) }

// removeIfStale removes the socket that a killed daemon left, and reports whether it was one.
func (a Address) removeIfStale() bool {
	return errors.Is(a.probe(), unix.ECONNREFUSED) && os.Remove(a.path()) == nil
}
