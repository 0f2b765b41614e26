package statefile

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"sluice/internal/lab/labtest"
	"sluice/internal/settings"
)

var sampleChanges = []settings.Override{
	{Key: "nat", Value: "true", Keep: true, ForAll: true},
	{Direction: "egress", Class: "flat-14", Key: "rate", Value: "drop", Keep: true},
	{Direction: "ingress", Key: "ingress_rate", Value: "40mbit", Until: time.Date(2026, 5, 8, 14, 0, 0, 0, time.UTC), Keep: true},
}

func TestKeptChangesOfVersion1OpenAndAreWrittenAlike(t *testing.T) {
	stored := &Changes{Dir: "testdata", Name: "version1", ReadOnly: true}
	if got := stored.Load(); !slices.Equal(got, sampleChanges) || stored.Fault() != nil {
		t.Errorf("got %v, %v", got, stored.Fault())
	}
	c := &Changes{Dir: filepath.Join(t.TempDir(), "new"), Name: "eth1", File: "/etc/sluice/eth1.toml"}
	labtest.Check(t, c.Save(sampleChanges))
	if got := labtest.Must(os.ReadFile(c.path()))(t); !bytes.Equal(got, labtest.Must(os.ReadFile(stored.path()))(t)) {
		t.Errorf("wrote %s", got)
	}
	labtest.Check(t, c.Save(nil))
	if left := labtest.Must(os.ReadDir(c.Dir))(t); len(left) > 0 {
		t.Errorf("%v are left", left)
	}
}

func TestUnreadableChangesAreNeverLost(t *testing.T) {
	for text, replaced := range map[string]bool{
		"": true, `{"version": 1, "overr`: true, `{}`: true, `{"version": 1, "overrides": [{"key": "rate"}]}`: true, `{"version": 2, "overrides": 7}`: false,
	} {
		c := &Changes{Dir: t.TempDir(), Name: "eth1"}
		labtest.Check(t, os.WriteFile(c.path(), []byte(text), 0o600))
		if got := c.Load(); got != nil || c.Save(nil) != nil || c.Fault() == nil {
			t.Errorf("%q gives %v, %v", text, got, c.Fault())
		}
		if err := c.Save(sampleChanges); (err == nil) != replaced {
			t.Errorf("%q: saving gives %v", text, err)
		}
		if !slices.ContainsFunc(labtest.Must(filepath.Glob(c.path()+"*"))(t), func(path string) bool { return string(labtest.Must(os.ReadFile(path))(t)) == text }) {
			t.Errorf("%q is gone", text)
		}
	}
}
