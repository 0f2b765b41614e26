//go:build vm

package stock

import (
	"strings"
	"syscall"
	"testing"

	"sluice/internal/lab/labtest"
)

// running returns a system whose unit has started from a package, at the slow rate.
func running(t *testing.T, deb string) system {
	s := newSystem(t)
	s.install(deb)
	s.configure(card, bothWays(slow))
	s.sh("systemctl enable --now %s", unit)
	s.wantShaping(slow)
	return s
}

func TestUnitStartsReloadsAndStops(t *testing.T) {
	s := running(t, newDeb)
	pid := s.status().PID

	s.configure(card, bothWays(fast))
	s.sh("systemctl reload %s", unit)
	s.configure(card, "[egress]\nrate = 'quick'")
	if _, err := s.try("systemctl reload %s", unit); err == nil {
		t.Error("the reload of a bad file succeeded")
	}
	s.wantShaping(fast)

	// An exempt class takes an eBPF program of its own, which must load inside the sandbox too.
	s.configure(card, bothWays(slow)+"[[egress.class]]\nname = 'free'\nmatch = [{ dport = 2222 }]\nexempt = true\n"+
		"[[ingress.class]]\nname = 'free'\nmatch = [{ sport = 2222 }]\nexempt = true\n")
	s.sh("systemctl reload %s", unit)
	exempt := s.upload
	exempt.Port = 2222
	wantUnshaped(t, exempt)
	wantRate(t, s.upload, slow)
	if now := s.status().PID; now != pid {
		t.Errorf("reloads replaced process %d by %d", pid, now)
	}
	if warnings := s.sh("journalctl --output cat _PID=%d | grep -i warn || true", pid); warnings != "" {
		t.Errorf("the daemon warned:\n%s", warnings)
	}

	s.sh("systemctl stop %s", unit)
	if result := s.property(unit, "Result"); result != "success" {
		t.Errorf("the stop ended in %s", result)
	}
	s.wantNothingLeft()
}

func TestUnitIsRestartedByItsWatchdog(t *testing.T) {
	s := running(t, newDeb)
	frozen := s.status().PID
	labtest.Check(t, syscall.Kill(frozen, syscall.SIGSTOP))
	wantUnshaped(t, s.upload)
	s.awaitRestart(unit)
	if log := s.sh("journalctl --unit %s", unit); !strings.Contains(log, "Watchdog timeout") {
		t.Errorf("something else restarted it:\n%s", log)
	}
	s.wantShaping(slow)

	// The first process could not tidy up, so the second must.
	s.sh("systemctl stop %s", unit)
	s.wantNothingLeft()
}

func (s system) awaitRestart(unit string) {
	s.t.Helper()
	s.sh(`timeout %.0f sh -c 'until [ $(systemctl show -P NRestarts %[2]s) != 0 ] && systemctl is-active %[2]s; do sleep 1; done'`, patience.Seconds(), unit)
}

// The manual advises this for a pace on a busy host. systemd sets the policy before it applies RestrictRealtime.
func TestUnitCanBeGivenRealTimePriority(t *testing.T) {
	s := newSystem(t)
	s.install(newDeb)
	s.configure(card, bothWays(slow))
	s.sh(`mkdir /etc/systemd/system/%s.service.d; printf '[Service]\nCPUSchedulingPolicy=rr\n' >/etc/systemd/system/%[1]s.service.d/override.conf
		systemctl daemon-reload; systemctl start %[1]s`, unit)
	s.wantShaping(slow)
	if policies := s.sh("ps -L -o class= -p %d | sort -u", s.status().PID); strings.TrimSpace(policies) != "RR" {
		t.Errorf("its threads run under %q", policies)
	}
}

func TestUnitWaitsForItsInterface(t *testing.T) {
	s := newSystem(t)
	s.install(newDeb)
	const dev, late = "br-lan", "sluice@br-lan"
	s.configure(dev, bothWays(slow))
	if _, err := s.try("systemctl start %s", late); err == nil {
		t.Error("it started without its interface")
	}
	s.sh("ip link add %s up type bridge; ip link set left master %[1]s; ip addr flush dev left; ip addr add 192.0.2.1/24 dev %[1]s", dev)
	t.Cleanup(func() { s.sh("ip link del %s", dev) })
	s.awaitRestart(late)
	wantRate(t, s.upload, slow)
	wantRate(t, s.download, slow)
}

func TestUnitSurvivesAnUpgradeAndGoesWithItsPackage(t *testing.T) {
	s := running(t, oldDeb)
	old := s.status().PID
	s.sh("dpkg --install %s", newDeb)
	s.wantShaping(slow)
	if status, installed := s.status(), s.sh("dpkg-deb --field %s Version", newDeb); status.PID == old || status.Version+"-1" != installed {
		t.Errorf("process %d became %d, of version %s, on installing %s", old, status.PID, status.Version, installed)
	}
	if state, stale := s.property(unit, "UnitFileState"), s.property(unit, "NeedDaemonReload"); state != "enabled" || stale != "no" {
		t.Errorf("the unit is %s, and NeedDaemonReload is %s", state, stale)
	}

	s.sh("dpkg --remove sluice")
	s.wantNothingLeft()
	if left := s.sh("find /etc -path '*sluice*' ! -type d"); left != "/etc/sluice/"+card+".toml" {
		t.Errorf("want the policy left in /etc, and nothing else:\n%s", left)
	}
}

func TestBeforeRebootTheUnitIsEnabled(t *testing.T) {
	s := system{t: t}
	s.sh("dpkg --install %s", newDeb)
	s.configure(card, bothWays(slow))
	s.sh("systemctl enable --now %s", unit)
}

func TestAfterRebootTheUnitShapes(t *testing.T) {
	s := newSystem(t)
	t.Cleanup(s.purge)
	s.wantShaping(slow)
	if before := s.sh("journalctl --boot -1 --unit %s", unit); !strings.Contains(before, "Deactivated successfully") {
		t.Errorf("it did not stop cleanly before the reboot:\n%s", before)
	}
}
