package statefile

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Names are those that a state file may have, without an ending.
type Names struct {
	Usual string
	Spare string // for when another daemon holds the usual one

	// Former are what earlier releases may have called it. They gave one name to many, so the first to come takes such a file over.
	Former []string
	inode  string // the ending of those that are made of an inode
}

// Namespace tells a network namespace from all others that may use one state folder, now or later.
type Namespace struct {
	suffix string // of a file's usual name; empty for the host's
	unique string // likewise, but no other namespace ever has it
	inode  string // likewise, as earlier releases wrote it
	former string
}

// hostUTSInode is that of the namespace which holds the host's own host name.
const hostUTSInode = 0xEFFFFFFE

// ThisNamespace describes the caller's, which has that inode. One that is made again after a boot is known only by
// the name that its user gave it, so that stands for it where there is one: from "ip netns", or a container's host name.
func ThisNamespace(inode uint64) Namespace {
	is := func(path string, inode uint64) (same, known bool) {
		var namespace unix.Stat_t
		err := unix.Stat(path, &namespace)
		return err == nil && namespace.Ino == inode, err == nil
	}
	n := Namespace{inode: fmt.Sprint("@", inode)}
	n.unique = n.inode + "-" + Digest(birthmark())
	if _, err := os.Stat("/proc/sys/net/core/netdev_max_backlog"); err == nil { // only the host's has this setting
		return n
	}
	isFirst, known := is("/proc/1/ns/net", inode) // the unit hides other processes
	named, _ := filepath.Glob("/run/netns/*")     // the pattern is valid
	for _, path := range named {
		if ours, _ := is(path, inode); ours && !isFirst {
			n.suffix = "@" + filepath.Base(path)
			n.former = n.suffix
			return n
		}
	}
	hostname, _ := os.Hostname()
	switch isHosts, _ := is("/proc/self/ns/uts", hostUTSInode); {
	case known && !isFirst:
		n.suffix, n.former = n.unique, n.inode
	case isHosts:
		n.suffix = n.unique
	default:
		n.suffix = "@host:" + url.PathEscape(hostname)
	}
	return n
}

// birthmark is the boot's ID, and the inode of the routing socket that the kernel made with the namespace. A namespace's
// own inode goes to the next one, but those of sockets are counted up. SO_NETNS_COOKIE would need Linux 5.14.
func birthmark() string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	sockets, _ := os.ReadFile("/proc/thread-self/net/netlink")
	for line := range strings.Lines(string(sockets)) {
		if f := strings.Fields(line); len(f) >= 10 && f[1] == "0" && f[2] == "0" { // NETLINK_ROUTE, and the kernel's port
			return string(boot) + f[9]
		}
	}
	return string(boot)
}

// Names returns those for an interface or a daemon. The tenant, unless it is empty, tells successive users of one name apart.
// Earlier releases went by whichever of an interface's names they were given.
func (n Namespace) Names(name, tenant string, otherNames ...string) Names {
	names := Names{inode: n.inode}
	for _, each := range append([]string{name}, otherNames...) {
		if !strings.Contains(each, "/") { // an alternative name may hold anything
			names.Former = append(names.Former, each+n.inode, each+n.former)
		}
	}
	if tenant != "" {
		name += ":" + Digest(tenant)
	}
	names.Usual, names.Spare = name+n.suffix, name+n.unique
	return names
}

// Digest shortens any text to one that suits a file's name.
func Digest(text string) string { return fmt.Sprintf("%.6x", sha256.Sum256([]byte(text))) }

// adopt gives the file its usual name if an earlier release left it under another, and returns where it is.
func (f *File) adopt() string {
	var system unix.Sysinfo_t
	_ = unix.Sysinfo(&system) // it cannot fail
	booted := time.Now().Add(-time.Duration(system.Uptime+1) * time.Second)
	for _, name := range f.Names.Former {
		former := filepath.Join(f.Dir, name)
		// An inode meant another namespace before the boot.
		if info, err := os.Stat(former + ".json"); err != nil || f.Names.inode != "" && strings.HasSuffix(name, f.Names.inode) && info.ModTime().Before(booted) {
			continue
		}
		if state, err := read(former + ".json"); err != nil || !state.IsFromEarlierRelease() {
			continue
		}
		if f.ReadOnly {
			return former
		}
		if lock, err := openLocked(former+".lock", os.O_CREATE|os.O_RDWR|unix.O_NOFOLLOW, unix.LOCK_EX|unix.LOCK_NB); err == nil {
			err = os.Rename(former+".json", f.path+".json")
			if _ = lock.Close(); err != nil { // nothing was written
				return former
			}
			_ = os.Remove(former + ".lock") // no sweep would
			break
		}
	}
	return f.path
}
