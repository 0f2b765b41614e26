package control

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Address names a daemon. Interfaces in different network namespaces may share a name.
type Address struct {
	Netns uint64 // the namespace's inode
	Dev   string
}

func directory() string { return cmp.Or(os.Getenv("SLUICE_RUNTIME_DIR"), "/run/sluice") }

func (a Address) path() string {
	return filepath.Join(directory(), fmt.Sprintf("%d-%s.sock", a.Netns, a.Dev))
}

// Here returns the address of a daemon on an interface of this process's network namespace.
func Here(dev string) (Address, error) {
	if dev == "" || strings.Contains(dev, "/") {
		return Address{}, Refusal{fmt.Errorf("%q is not the name of an interface", dev)}
	}
	var namespace unix.Stat_t
	if err := unix.Stat("/proc/thread-self/ns/net", &namespace); err != nil {
		return Address{}, fmt.Errorf("cannot tell which network namespace this is; mount /proc: %w", err)
	}
	return Address{namespace.Ino, dev}, nil
}

// List returns the address of every socket, in any namespace. It removes those that killed
// daemons left, unless the folder is locked: nobody need wait for that.
func List() (addresses []Address, err error) {
	dir, err := os.Open(directory())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, explainPermission(err)
	}
	defer dir.Close() //nolint:errcheck // only read
	locked := tryLock(dir) == nil
	names, err := dir.Readdirnames(0)
	for _, name := range names {
		inode, dev, _ := strings.Cut(strings.TrimSuffix(name, ".sock"), "-")
		netns, _ := strconv.ParseUint(inode, 10, 64)
		if a := (Address{netns, dev}); filepath.Base(a.path()) == name && (!locked || !a.removeIfStale()) {
			addresses = append(addresses, a)
		}
	}
	return addresses, explainPermission(err)
}
