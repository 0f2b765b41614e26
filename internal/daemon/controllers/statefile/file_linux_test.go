package statefile

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"sluice/internal/controller"
	"sluice/internal/lab/labtest"
	"sluice/internal/thread"
	"sluice/policy"
	"sluice/shaper"
)

func open(t *testing.T, dir string) *File {
	f := &File{Dir: dir, Names: Names{Usual: "eth0", Spare: "eth0@7"}}
	t.Cleanup(func() { _ = f.Close() }) // the test may have closed it
	return f
}

func holding(t *testing.T, text []byte) (f *File, path string) {
	f = open(t, t.TempDir())
	path = filepath.Join(f.Dir, "eth0.json")
	labtest.Check(t, os.WriteFile(path, text, 0o600))
	return f, path
}

func used(bytes int64) controller.State {
	return controller.State{"egress": {At: time.Unix(1e9, 0), Usage: controller.Usage{Bytes: bytes}}}
}

// Every later release must pass this with testdata/version1.json as it is.
func TestAVersion1FileStillMeansWhatItDid(t *testing.T) {
	f, _ := holding(t, labtest.Must(os.ReadFile("testdata/version1.json"))(t))
	config := labtest.Must(policy.Parse("test", []byte(`timezone = "UTC"
egress = { quota = "50GB/month", over_quota = "drop" }
ingress.class = [
  { name = "lan", match = { port = 1 }, class = [{ name = "guests", each = "dst", quota = "2kB/month", over_quota = "drop" }] },
  { name = "default", quota = "1GB/month", quota_name = "plan", over_quota = "drop" },
]`)))(t)
	var plans [2]*shaper.Plan
	for d := range plans {
		plans[d] = shaper.New(labtest.Must(config.Resolve(policy.Direction(d), 1500))(t), shaper.Options{}).Plan()
	}
	var s controller.Set
	s.Advance(time.Date(2026, time.May, 20, 0, 0, 0, 0, time.UTC), 0)
	s.Restore(labtest.Must(f.Load())(t))
	s.Follow(plans[:]...)
	root, guests, plan := s.Balance(policy.Egress, shaper.Root, 1), s.Balance(policy.Ingress, plans[1].ID(2), 1), s.Balance(policy.Ingress, plans[1].ID(3), 1)
	if root.UsedBytes != 41e9 || plan.UsedBytes != 705 || guests.Addresses != 2 || guests.Heaviest[0] != (controller.AddressUsage{Address: netip.MustParseAddr("2001:db8::7"), Bytes: 2000}) {
		t.Errorf("got %+v, %+v and %+v", root, guests, plan)
	}
}

func TestWhatIsWrittenIsVersion1(t *testing.T) {
	want := labtest.Must(os.ReadFile("testdata/version1.json"))(t)
	if got := labtest.Must(encode(labtest.Must(decode(want))(t)))(t); !bytes.Equal(got, want) {
		t.Errorf("got %s", got)
	}
}

func TestAFileThatCannotBeUsedIsKept(t *testing.T) {
	intact := string(labtest.Must(os.ReadFile("testdata/version1.json"))(t))
	for text, want := range map[string]string{
		"": "damaged", intact[:100]: "damaged", "\x00\x00\x00": "damaged", "{}": "damaged", "null": "damaged", `{"version":1,"quotas":{"egress":null}}`: "damaged",
		strings.Replace(intact, "3000", "-3", 1): "damaged", strings.Replace(intact, "192.0.2.7", "192.0.2", 1): "damaged",
		`{"quotas":[1],"version":2}`: "later release", `{"quotas":{"a":{"at":"noon"}},"version":2}`: "later release",
	} {
		f, path := holding(t, []byte(text))
		if state, err := f.Load(); len(state) != 0 || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, %v", text, state, err)
		}
		labtest.Check(t, errors.Join(f.Save(used(9)), f.Close()))
		if want == "damaged" {
			path = labtest.Must(filepath.Glob(path + ".damaged-*"))(t)[0]
		}
		if state, _ := open(t, f.Dir).Load(); string(labtest.Must(os.ReadFile(path))(t)) != text || state["egress"].Bytes != 9 {
			t.Errorf("%q: the file or the new count is lost", text)
		}
	}
}

// The first release wrote testdata/first-release.json.
func TestAFileOfTheFirstReleaseOpensWholeEvenAfterAnEdit(t *testing.T) {
	for _, edit := range [][]string{{}, {`"plan"`, `"other"`, `each = "src"`, `each = "src", each_ipv6 = 64, quota_name = "guests"`}} {
		f, _ := holding(t, labtest.Must(os.ReadFile("testdata/first-release.json"))(t))
		config := labtest.Must(policy.Parse("test", []byte(strings.NewReplacer(edit...).Replace(`timezone = "UTC"
[egress]
quota = "1MB/month"
over_quota = "drop"
class = [
  { name = "kid", match = { dport = 1 }, quota = "10kB/month", quota_name = "plan", over_quota = "drop" },
  { name = "guests", match = { dport = 2 }, each = "src", quota = "10kB/month", over_quota = "drop" },
]`))))(t)
		plan := shaper.New(labtest.Must(config.Resolve(policy.Egress, 1500))(t), shaper.Options{}).Plan()
		state := labtest.Must(f.Load())(t)
		var s controller.Set
		s.Advance(state["egress"].At, 0)
		s.Restore(state)
		s.Follow(plan)
		root, kid, guests := s.Balance(policy.Egress, shaper.Root, 0), s.Balance(policy.Egress, plan.ID(1), 0), s.Balance(policy.Egress, plan.ID(2), 2)
		if root.UsedBytes != 12_000 || kid.UsedBytes != 3000 || len(guests.Heaviest) != 2 || guests.Heaviest[0].Bytes != 5000 || guests.Heaviest[1].Bytes != 4000 {
			t.Errorf("%q: got %+v, %+v and %+v", edit, root, kid, guests)
		}
	}
}

func TestThePreviousCopyStandsInForAFaultyFile(t *testing.T) {
	for name, spoil := range map[string]func(path string) error{
		"cut short":  func(path string) error { return os.Truncate(path, 20) },
		"a folder":   func(path string) error { return errors.Join(os.Remove(path), os.Mkdir(path, 0o700)) },
		"unreadable": func(path string) error { return errors.Join(os.Remove(path), os.Symlink(path, path)) },
	} {
		for saves, want := range map[int64]int64{1: 1, 3: 2} {
			f := open(t, t.TempDir())
			labtest.Must(f.Load())(t)
			for i := range saves {
				labtest.Check(t, f.Save(used(i+1)))
			}
			labtest.Check(t, spoil(f.path+".json"))
			for range 2 { // a crash before the next save changes nothing
				if state, err := f.Load(); state["egress"] == nil || state["egress"].Bytes != want || !strings.Contains(fmt.Sprint(err), "previous copy") {
					t.Fatalf("%s, after %d saves: %+v, %v", name, saves, state["egress"], err)
				}
			}
			labtest.Check(t, f.Save(used(9)))
			if kept := labtest.Must(filepath.Glob(f.path + ".json.damaged-*"))(t); len(kept) != 1 || labtest.Must(f.Load())(t)["egress"].Bytes != 9 {
				t.Errorf("%s: the new count is lost, or %v are kept", name, kept)
			}
		}
	}
}

func TestTheOnlyCopyIsLeftUntilItCanBeRead(t *testing.T) {
	f, path := holding(t, labtest.Must(encode(used(7)))(t))
	labtest.Check(t, errors.Join(os.Rename(path, path+".away"), os.Symlink(path, path)))
	if _, err := f.Load(); !errors.Is(err, ErrUnread) || f.Save(used(1)) == nil {
		t.Fatalf("it is replaced after %v", err)
	}
	if labtest.Check(t, os.Rename(path+".away", path)); labtest.Must(f.Load())(t)["egress"].Bytes != 7 || f.Save(used(8)) != nil {
		t.Error("it is not read, or not saved")
	}
}

func TestAFileUnderAFormerNameGoesToTheFirstThatComes(t *testing.T) {
	old, _ := holding(t, labtest.Must(encode(used(7)))(t))
	for i, pod := range []string{"first", "second", "first"} {
		f := open(t, old.Dir)
		f.Names = Namespace{unique: "@7-x", inode: "@7"}.Names("eth0", pod)
		if state := labtest.Must(f.Load())(t); (state["egress"] != nil) != (pod == "first") {
			t.Errorf("pod %d has %v", i, state)
		}
		labtest.Check(t, f.Close())
	}
}

func TestSuccessiveNamespacesNeverShareAName(t *testing.T) {
	labtest.NeedRoot(t)
	seen := map[string]bool{}
	for range 20 {
		labtest.Check(t, thread.Do(func() error {
			err := unix.Unshare(unix.CLONE_NEWNET)
			const reusedInode = 7
			name := ThisNamespace(reusedInode).Names("eth0", "").Usual
			if seen[name] || name != ThisNamespace(reusedInode).Names("eth0", "").Usual {
				t.Errorf("%s is another's, or does not last", name)
			}
			seen[name] = true
			return err
		}))
	}
}

func TestADryRunWritesNothing(t *testing.T) {
	f, path := holding(t, []byte("damaged"))
	f.ReadOnly = true
	_, err := f.Load()
	labtest.Check(t, f.Save(used(9)))
	if files := labtest.Must(os.ReadDir(f.Dir))(t); err == nil || len(files) != 1 || string(labtest.Must(os.ReadFile(path))(t)) != "damaged" {
		t.Errorf("got %v, %v", files, err)
	}
}

func TestTwoDaemonsOfOneNameKeepApart(t *testing.T) {
	first := open(t, filepath.Join(t.TempDir(), "new"))
	labtest.Must(first.Load())(t)
	other := func() *File {
		f := open(t, first.Dir)
		f.Names.Spare = "eth0@8"
		return f
	}
	second := other()
	if _, err := second.Load(); err == nil {
		t.Error("the second says nothing")
	}
	labtest.Check(t, errors.Join(first.Save(used(1)), second.Save(used(2)), first.Close(), second.Close()))
	if second, first := labtest.Must(other().Load())(t), labtest.Must(open(t, first.Dir).Load())(t); first["egress"].Bytes != 1 || second["egress"].Bytes != 2 {
		t.Errorf("started in the other order, they have %+v and %+v", first["egress"], second["egress"])
	}
}

func TestAFullDiskLeavesTheOldFileWhole(t *testing.T) {
	labtest.NeedRoot(t)
	dir := t.TempDir()
	labtest.Check(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "size=64k"))
	t.Cleanup(func() { labtest.Check(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	f, filler := open(t, dir), filepath.Join(dir, "filler")
	labtest.Must(f.Load())(t)
	labtest.Check(t, f.Save(used(1)))
	if !errors.Is(os.WriteFile(filler, make([]byte, 1<<20), 0o600), unix.ENOSPC) || !errors.Is(f.Save(used(2)), unix.ENOSPC) {
		t.Fatal("the disk is not full")
	}
	if state := labtest.Must(read(f.path + ".json"))(t); state["egress"].Bytes != 1 {
		t.Errorf("the file holds %+v", state["egress"])
	}
	labtest.Check(t, errors.Join(os.Remove(filler), f.Save(used(3))))
}
