package statefile

import (
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Names returns the names, without an ending, that an interface's file may have. The second
// is for when another daemon holds the first, as can happen if containers share the folder.
//
// Interfaces of different network namespaces may share a name, and a namespace's inode
// changes at each boot. So the inode is used only for one that has no better name.
func Names(dev string, netns uint64) [2]string {
	isOurs := func(path string) (ours, known bool) {
		var namespace unix.Stat_t
		err := unix.Stat(path, &namespace)
		return err == nil && namespace.Ino == netns, err == nil
	}
	byInode := fmt.Sprintf("%s@%d", dev, netns)
	isFirst, known := isOurs("/proc/1/ns/net")
	if isFirst {
		return [2]string{dev, byInode}
	}
	named, _ := filepath.Glob("/run/netns/*") // the pattern is valid
	for _, path := range named {
		if ours, _ := isOurs(path); ours {
			return [2]string{dev + "@" + filepath.Base(path), byInode}
		}
	}
	if !known { // under the unit, which hides other processes
		return [2]string{dev, byInode}
	}
	return [2]string{byInode, byInode}
}
