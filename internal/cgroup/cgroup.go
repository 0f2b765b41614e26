// Package cgroup finds the cgroup v2 tree, and the path of a cgroup that the kernel knows by its id.
package cgroup

import (
	"errors"
	"fmt"
	"os"
	"strings"
)

// Root returns a folder in which the tree is mounted. "ip netns exec" hides it
// from a process, so that of its parent or of process 1 will do as well, while that lives.
func Root() (string, error) {
	parent := fmt.Sprint("/proc/", os.Getppid())
	for _, process := range []struct{ mounts, root string }{
		{"/proc/self/mounts", ""}, {parent + "/mounts", parent + "/root"}, {"/proc/1/mounts", "/proc/1/root"},
	} {
		mounts, _ := os.ReadFile(process.mounts) // without it nothing is found
		for line := range strings.Lines(string(mounts)) {
			if words := strings.Fields(line); len(words) > 2 && words[2] == "cgroup2" {
				// A later mount may cover it.
				if _, err := os.Stat(process.root + words[1] + "/cgroup.controllers"); err == nil {
					return process.root + words[1], nil
				}
			}
		}
	}
	return "", errors.New("this process sees no cgroup v2 tree; mount one at /sys/fs/cgroup, or use `nsenter --net` in place of `ip netns exec`")
}
