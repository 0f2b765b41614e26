//go:build unix

package output

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"testing"
)

// enterFolder works in a new folder that holds a file and every kind of link.
func enterFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := errors.Join(
		os.WriteFile("old", []byte("old"), 0o600), os.Link("old", "hard"), os.Symlink("old", "soft"), os.Symlink("absent", "dangling"),
		os.MkdirAll("a/b", 0o700), os.Symlink("a/b", "deep"), os.Symlink("../up", "a/b/relative"), os.Symlink("loop", "loop"),
	); err != nil {
		t.Fatal(err)
	}
}

func begin(t *testing.T, path string) *Set {
	var set Set
	w, err := set.Create(path)
	if err == nil {
		_, err = io.WriteString(w, "new")
	}
	if err != nil {
		t.Fatal(err)
	}
	return &set
}

func content(path string) string {
	text, _ := os.ReadFile(path) // an absent file has none
	return string(text)
}

func TestAFileChangesOnlyAtCommitAndLinksStayLinks(t *testing.T) {
	for path, target := range map[string]string{"fresh": "fresh", "old": "old", "soft": "old", "dangling": "absent", "deep/relative": "a/up"} {
		enterFolder(t)
		before := content(target)
		set := begin(t, path)
		if got := content(target); got != before {
			t.Errorf("%s: before Commit, %s holds %q", path, target, got)
		}
		if err := set.Commit(); err != nil || content(target) != "new" || content(path) != "new" {
			t.Errorf("%s: %v, and %s holds %q", path, err, target, content(target))
		}
		if info, err := os.Stat("old"); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s: the mode was not kept: %v, %v", path, info, err)
		}
	}
}

func TestDiscardLeavesAllAsItWas(t *testing.T) {
	enterFolder(t)
	before, _ := os.ReadDir(".")
	begin(t, "old").Discard()
	begin(t, "fresh").Discard()
	if after, err := os.ReadDir("."); err != nil || len(after) != len(before) || content("old") != "old" {
		t.Errorf("left %v, %v, and old holds %q", after, err, content("old"))
	}
}

func TestWhatCannotBeWrittenIsRefusedAtOnceByName(t *testing.T) {
	enterFolder(t)
	for _, path := range []string{"a", "fresh/", "missing/file", "old/file", "loop", strings.Repeat("long", 100)} {
		if _, err := new(Set).Create(path); err == nil || !strings.HasPrefix(err.Error(), "cannot write "+path+": ") || strings.Contains(err.Error(), ".sluice-") {
			t.Errorf("%s: got %v", path, err)
		}
	}
}

func TestAReadOnlyFileIsNotReplaced(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root may write to any file")
	}
	enterFolder(t)
	if err := os.Chmod("old", 0o400); err != nil {
		t.Fatal(err)
	}
	if _, err := new(Set).Create("old"); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("got %v", err)
	}
}

func TestOverwritesSeesThroughLinks(t *testing.T) {
	enterFolder(t)
	for paths, want := range map[[2]string]bool{
		{"./old", "old"}: true, {"hard", "old"}: true, {"soft", "old"}: true, {"dangling", "absent"}: true, {"deep/x", "a/b/x"}: true, {"deep/../x", "a/x"}: true,
		{"fresh", "old"}: false, {"x", "a/x"}: false, {os.DevNull, os.DevNull}: false,
	} {
		if got := Overwrites(paths[0], paths[1]); got != want {
			t.Errorf("%q: got %v", paths, got)
		}
	}
}
