package daemon

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sluice/internal/daemon/api"
	"sluice/internal/lab/labtest"
	"sluice/internal/settings"
)

func keeping(rate string) settings.Request {
	request := setting("rate", rate)
	request.Keep = true
	return request
}

// restart stops the daemon, calls meanwhile, and starts another.
func (r *manyRig) restart(meanwhile func()) {
	r.stop()
	check(r.t, r.wait())
	meanwhile()
	r.ended = make(chan struct{})
	r.host.Make("veth1", nil)
	r.host.Make("veth2", nil)
	r.runAs(r.Dev)
}

func TestKeptChangesOutlastReloadsInterfacesAndRestarts(t *testing.T) {
	r := startMany(t, `"veth*"`, "veth1", "veth2")
	must := func(_ api.Change, err error) { t.Helper(); check(t, err) }
	must(r.Set(t.Context(), keeping("2mbit")))
	must(r.at("veth1").Set(t.Context(), keeping("3mbit")))
	must(r.Set(t.Context(), setting("rate", "9mbit")))
	must(r.Reload(t.Context(), settings.Request{}))
	kept := map[string]string{"veth1": "3", "veth2": "2"}
	r.awaitListing(kept)

	r.host.Delete("veth1")
	r.awaitListing(map[string]string{"veth2": "2"})
	r.host.Make("veth1", nil)
	r.awaitListing(kept)
	r.restart(func() {})
	r.awaitListing(kept)

	if _, err := r.at("veth2").Set(t.Context(), setting("rate", "default")); err == nil || !strings.Contains(err.Error(), "kept for all") {
		t.Errorf("one interface ends a change for all: %v", err)
	}
	must(r.Set(t.Context(), setting("rate", "default")))
	r.restart(func() {})
	r.awaitListing(map[string]string{"veth1": "1", "veth2": "1"})

	must(r.at("veth1").Set(t.Context(), keeping("3mbit")))
	r.restart(func() {
		check(t, os.WriteFile(labtest.Must(filepath.Glob(r.dir + "/veth1*.changes"))(t)[0], []byte("{"), 0o600))
	})
	r.awaitListing(map[string]string{"veth1": "1", "veth2": "1"})
	if s := labtest.Must(r.at("veth1").Status(t.Context(), api.Query{}))(t); !strings.Contains(s.OverrideWarning, "is damaged") {
		t.Errorf("the warning is %q", s.OverrideWarning)
	}
}

func TestTimedChangesEndByThemselves(t *testing.T) {
	r := startMany(t, `"veth*"`, "veth1", "veth2")
	written := map[string]string{"veth1": "1", "veth2": "1"}
	brief := keeping("5mbit")
	brief.For = time.Second
	labtest.Must(r.Set(t.Context(), brief))(t)
	r.restart(func() {})
	r.awaitListing(written)

	// A trial's list of interfaces ends with it.
	r.list(`"veth1"`, "7mbit")
	if change := labtest.Must(r.Reload(t.Context(), settings.Request{For: 200 * time.Millisecond}))(t); !strings.Contains(change.Policy, "7 Mbit/s") {
		t.Errorf("the trial is %s", change.Policy)
	}
	r.awaitListing(written)
}

func TestAReloadUndoesAnotherFile(t *testing.T) {
	r := start(t)
	other := filepath.Join(t.TempDir(), "other.toml")
	check(t, os.WriteFile(other, []byte("egress.rate = '5mbit'"), 0o600))
	labtest.Must(r.Set(t.Context(), settings.Request{ConfigFile: other}))(t)
	if s := labtest.Must(r.Status(t.Context(), api.Query{}))(t); len(s.Overrides) != 1 || s.Overrides[0] != (settings.Override{Key: "config", Value: other, Replaces: r.file}) {
		t.Errorf("status lists %v", s.Overrides)
	}
	labtest.Must(r.Reload(t.Context(), settings.Request{}))(t)
	r.awaitRate(1e6)
}
