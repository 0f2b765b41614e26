// Package output writes result files so that each is either whole or absent.
package output

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

// Standard is the path that stands for standard input or output.
const Standard = "-"

// Set is the output files of one run. They are written under temporary names,
// and take their own at Commit. The zero value is empty and ready.
type Set struct {
	mutex sync.Mutex // Discard may be called on a signal
	files []file
}

type file struct {
	*os.File
	target string // empty if written in place
}

// Create adds a file. Standard output, devices and pipes are written in place.
func (s *Set) Create(path string) (io.Writer, error) {
	if IsStdout(path) {
		return os.Stdout, nil
	}
	existing, err := os.Stat(path)
	if err == nil && !existing.Mode().IsRegular() {
		device, err := os.OpenFile(path, os.O_WRONLY, 0) // may block, so the lock is not yet held
		if err != nil {
			return nil, err
		}
		s.mutex.Lock()
		defer s.mutex.Unlock()
		s.files = append(s.files, file{File: device})
		return device, nil
	}

	s.mutex.Lock()
	defer s.mutex.Unlock()
	target := resolve(path)
	temporary, err := os.OpenFile(filepath.Join(filepath.Dir(target), ".sluice-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	s.files = append(s.files, file{temporary, target})
	if existing != nil {
		err = temporary.Chmod(existing.Mode().Perm())
	}
	return temporary, err
}

// Commit gives every file its name.
func (s *Set) Commit() error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, f := range s.files {
		if err := f.Close(); err != nil {
			return err
		}
	}
	for _, f := range s.files {
		if f.target == "" {
			continue
		}
		if err := os.Rename(f.Name(), f.target); err != nil {
			return err
		}
	}
	s.files = nil
	return nil
}

// Discard removes whatever has not been committed.
func (s *Set) Discard() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, f := range s.files {
		if f.target != "" {
			Scratch{f.File}.Discard()
		}
	}
}

// IsStdout reports whether writing to path is writing to standard output.
func IsStdout(path string) bool {
	if path == Standard {
		return true
	}
	named, err := os.Stat(path)
	stdout, _ := os.Stdout.Stat()
	return err == nil && path != os.DevNull && os.SameFile(named, stdout)
}

// Overwrites reports whether writing to path would destroy the file at other, by whatever link.
func Overwrites(path, other string) bool {
	if other == Standard {
		stdin, _ := os.Stdin.Stat()
		return overwritesFile(path, stdin)
	}
	if existing, err := os.Stat(other); err == nil {
		return overwritesFile(path, existing)
	}
	return path != Standard && resolve(path) == resolve(other)
}

func overwritesFile(path string, other fs.FileInfo) bool {
	written, err := os.Stat(path)
	if path == Standard {
		written, err = os.Stdout.Stat()
	}
	return err == nil && written.Mode().IsRegular() && os.SameFile(written, other)
}

// resolve follows links as far as they exist, so that a link to a file stays a link.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if folder, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
		path = filepath.Join(folder, filepath.Base(path))
	}
	return path
}

// Scratch is a temporary file for what would not fit in memory.
type Scratch struct{ *os.File }

// NewScratch makes one in the system's temporary folder.
func NewScratch() (Scratch, error) {
	f, err := os.CreateTemp("", "sluice-")
	if err == nil {
		_ = os.Remove(f.Name()) // so that not even a kill leaves it; Windows refuses until it is closed
	}
	return Scratch{f}, err
}

// Discard closes and removes the file. Nobody wants its content, so nothing can fail.
func (s Scratch) Discard() {
	_ = s.Close()
	_ = os.Remove(s.Name())
}
