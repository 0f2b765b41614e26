//go:build vm

package stock

import (
	"strings"
	"testing"
)

func TestBeforeRebootTheUnitIsEnabled(t *testing.T) {
	s := system{t: t}
	s.install()
	s.configure(card, bothWays(slow))
	s.sh("systemctl enable --no-reload --now %s", unit)
}

func TestAfterRebootTheUnitShapesUntilItsPackageIsRemoved(t *testing.T) {
	s := newSystem(t)
	// The card may get its name after the unit's first try.
	eventually(t, "the unit starts by itself", func() bool { return s.property("ActiveState") == "active" })
	s.wantShaping(slow)
	if last := s.sh("journalctl --boot -1 --lines 4 --unit %s", unit); !strings.Contains(last, "Deactivated successfully") {
		t.Errorf("it did not stop cleanly before the reboot:\n%s", last)
	}

	s.sh("dpkg --remove sluice")
	s.wantNothingLeft()
	if left := s.sh("find /etc -path '*sluice*' ! -type d"); left != "/etc/sluice/"+card+".toml" {
		t.Errorf("want the policy left in /etc, and nothing else:\n%s", left)
	}
}
