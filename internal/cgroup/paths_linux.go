package cgroup

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	maxKnown = 1 << 16

	// However fast cgroups are made, reading folders takes a tenth of the time at most, and 20 ms at a stretch.
	readingShare = 10
	readingBurst = readingShare * 20 * time.Millisecond
)

// Paths gives cgroups' paths. A cgroup cannot be renamed and its id is never
// used again, so each is looked for once. Only one goroutine may use it.
type Paths struct {
	root      *os.File
	rootID    uint64          // 1, unless a cgroup namespace shows only a part of the tree
	known     map[uint]string // by inode, which is as much of an id as fits
	paidUntil time.Time
	entries   [16 << 10]byte
}

// Open finds the tree.
func Open() (*Paths, error) {
	root, err := Root()
	if err != nil {
		return nil, err
	}
	return openAt(root)
}

func openAt(path string) (*Paths, error) {
	root, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	if err := unix.Fstat(int(root.Fd()), &stat); err != nil {
		return nil, errors.Join(err, root.Close())
	}
	return &Paths{root: root, rootID: stat.Ino, known: map[uint]string{}}, nil
}

// Close lets go of the tree.
func (p *Paths) Close() error { return p.root.Close() }

// Of takes the ids from below the root down to a cgroup, then any zeros. It
// returns its path, as in "/system.slice/", or "" if it lies outside the tree.
// One that has been removed unseen gets the path of the nearest above it.
func (p *Paths) Of(ids []uint64) string {
	if end := slices.Index(ids, 0); end >= 0 {
		ids = ids[:end]
	}
	if len(ids) == 0 && p.rootID == 1 || len(ids) > 0 && ids[len(ids)-1] == p.rootID {
		return "/"
	}
	if len(ids) == 0 {
		return ""
	}
	inode := uint(ids[len(ids)-1])
	if path, ok := p.known[inode]; ok {
		return path
	}
	above := p.Of(ids[:len(ids)-1])
	started := time.Now()
	if above == "" || p.paidUntil.Sub(started) > readingBurst {
		return above
	}
	if len(p.known) > maxKnown {
		clear(p.known)
	}
	p.known[inode] = above
	p.learnChildren(above)
	if p.paidUntil.Before(started) {
		p.paidUntil = started
	}
	p.paidUntil = p.paidUntil.Add(readingShare * time.Since(started))
	return p.known[inode]
}

// learnChildren reads the entries itself, because package os would make a system call for each inode.
func (p *Paths) learnChildren(path string) {
	const lengthAt, typeAt, nameAt = 16, 18, 19 // in struct linux_dirent64
	folder, err := unix.Openat(int(p.root.Fd()), "."+path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return // it has been removed
	}
	defer unix.Close(folder) //nolint:errcheck // only read
	for {
		n, err := unix.Getdents(folder, p.entries[:])
		if err != nil || n == 0 {
			return
		}
		for entry := p.entries[:n]; len(entry) > 0; entry = entry[binary.NativeEndian.Uint16(entry[lengthAt:]):] {
			name, _, _ := bytes.Cut(entry[nameAt:], []byte{0})
			if entry[typeAt] == unix.DT_DIR && string(name) != "." && string(name) != ".." {
				p.known[uint(binary.NativeEndian.Uint64(entry))] = path + string(name) + "/"
			}
		}
	}
}
