package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Any folder will do for the tree, as one seen from inside a cgroup namespace.
func TestEachCgroupIsLookedForOnce(t *testing.T) {
	root := t.TempDir()
	create := func(path string) uint64 {
		var stat unix.Stat_t
		if err := errors.Join(os.MkdirAll(filepath.Join(root, path), 0o700), unix.Stat(filepath.Join(root, path), &stat)); err != nil {
			t.Fatal(err)
		}
		return stat.Ino
	}
	const outside, removed = 1<<31 + 1, 1<<31 + 2
	top, slice := create(""), create("a.slice")
	paths, err := openAt(root)
	if err != nil {
		t.Fatal(err)
	}
	defer paths.Close() //nolint:errcheck // only read
	check := func(want string, ids ...uint64) {
		t.Helper()
		paths.paidUntil = time.Time{} // however slow the machine is
		if got := paths.Of(append(ids, 0)); got != want {
			t.Errorf("%v is %q, want %q", ids, got, want)
		}
	}
	check("")
	check("", outside)
	check("/", outside, top)
	check("/a.slice/", outside, top, slice)
	check("/a.slice/", outside, top, slice, removed)
	ids := []uint64{outside, top, slice, create("a.slice/later.service")}
	check("/a.slice/later.service/", ids...)

	if err := os.Remove(filepath.Join(root, "a.slice/later.service")); err != nil {
		t.Fatal(err)
	}
	check("/a.slice/later.service/", ids...)
	if allocations := testing.AllocsPerRun(10, func() { paths.Of(ids) }); allocations != 0 {
		t.Errorf("%v allocations for a known cgroup", allocations)
	}
}
