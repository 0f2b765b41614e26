package statefile

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"sluice/internal/controller"
	"sluice/internal/lab/labtest"
)

func TestASweepRemovesOnlyWhatCanNeverCountAgain(t *testing.T) {
	now := time.Now()
	old, recent := now.Add(-controller.UnusedRetention-time.Hour), now.Add(-controller.UnusedRetention+time.Hour)
	for _, c := range []struct {
		name, text        string
		recorded, written time.Time
		held              bool
		left              int
	}{
		{name: "lapsed", recorded: old, written: old},
		{name: "in use", recorded: old, written: old, held: true, left: 3},
		{name: "written lately", recorded: old, written: recent, left: 3},
		{name: "written by a clock that was not set", recorded: recent, written: old, left: 3},
		{name: "a later release's", text: `{"version": 2}`, recorded: old, written: old, left: 3},
		{name: "another program's", text: `{}`, recorded: old, written: old, left: 3},
	} {
		dir := t.TempDir()
		f, path := open(t, dir), filepath.Join(dir, "eth0.json")
		labtest.Must(f.Load())(t)
		labtest.Check(t, f.Save(controller.State{"egress": {At: c.recorded}}))
		if c.text != "" {
			labtest.Check(t, os.WriteFile(path, []byte(c.text), 0o600))
		}
		if labtest.Check(t, os.Chtimes(path, c.written, c.written)); !c.held {
			labtest.Check(t, f.Close())
		}
		Sweep(dir, now)
		if left := labtest.Must(os.ReadDir(dir))(t); len(left) != c.left {
			t.Errorf("%s: %v are left", c.name, left)
		}
	}
}
