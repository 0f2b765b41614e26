// Package output writes result files so that each is either whole or absent, and keeps the files that they must not replace.
package output

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

// Set is the output files of one run. They are written under temporary names,
// and take their own at Commit. The zero value is empty and ready.
type Set struct {
	Private bool // only their owner may read them, whatever the mode of the files that they replace

	mutex sync.Mutex // Abandon is called from another goroutine
	files []file
}

type file struct {
	open   *os.File
	name   string // as the user knows it
	target string // empty if it has its name
}

// WriteError is a failure to write an output. It names the output, never its temporary file.
type WriteError struct {
	name  string
	cause error
}

func (e *WriteError) Error() string { return fmt.Sprintf("cannot write %s: %v", e.name, e.cause) }
func (e *WriteError) Unwrap() error { return e.cause }

func (f file) failure(err error) error {
	if err == nil {
		return nil
	}
	return &WriteError{f.name, cmp.Or(errors.Unwrap(err), err)}
}

func (f file) Write(data []byte) (int, error) {
	n, err := f.open.Write(data)
	return n, f.failure(err)
}

// Create adds a file. Standard output, devices and pipes are written in place.
func (s *Set) Create(path string) (io.Writer, error) {
	if IsStdout(path) {
		return file{open: os.Stdout, name: "to standard output"}, nil
	}
	f := file{name: path}
	err := s.add(&f)
	return f, f.failure(err)
}

func (s *Set) add(f *file) error {
	// Renaming would replace even a read-only file, so what exists must open. A pipe may block here.
	var existing fs.FileInfo
	inPlace, err := os.OpenFile(f.name, os.O_WRONLY, 0)
	if err == nil {
		existing, err = inPlace.Stat()
	} else if errors.Is(err, fs.ErrNotExist) && !os.IsPathSeparator(f.name[len(f.name)-1]) {
		err = nil
	}
	if err != nil {
		return err
	}

	s.mutex.Lock()
	defer s.mutex.Unlock()
	if existing != nil {
		if !existing.Mode().IsRegular() {
			f.open = inPlace
			s.files = append(s.files, *f)
			return nil
		}
		_ = inPlace.Close() // nothing was written
	}
	f.target = resolve(f.name)
	mode := fs.FileMode(0o666)
	if existing != nil {
		mode = existing.Mode().Perm()
	}
	if s.Private {
		mode &= 0o600
	}
	if f.open, err = os.OpenFile(filepath.Join(filepath.Dir(f.target), ".sluice-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode); err != nil {
		return err
	}
	s.files = append(s.files, *f)
	if existing != nil {
		return f.open.Chmod(mode) // the umask is only for new files
	}
	return nil
}

// Commit closes every file, and gives it its name.
func (s *Set) Commit() error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, f := range s.files {
		if err := f.open.Close(); err != nil {
			return f.failure(err)
		}
	}
	return s.rename()
}

// Publish gives every file its name while it is still being written, for a recording that is of use however it ends.
func (s *Set) Publish() error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.rename()
}

func (s *Set) rename() error {
	for i, f := range s.files {
		if f.target == "" {
			continue
		}
		if err := os.Rename(f.open.Name(), f.target); err != nil {
			return f.failure(err)
		}
		s.files[i].target = ""
	}
	return nil
}

// Discard removes whatever has not been committed.
func (s *Set) Discard() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.removeTemporaries()
}

// Abandon is Discard for a program about to exit on a signal. Every later call
// on the set blocks, so that the work under way neither adds a file nor reports its loss.
func (s *Set) Abandon() {
	s.mutex.Lock()
	s.removeTemporaries()
}

func (s *Set) removeTemporaries() {
	for _, f := range s.files {
		if f.target != "" {
			Scratch{f.open}.Discard()
		}
	}
}
