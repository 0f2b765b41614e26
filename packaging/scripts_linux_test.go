package packaging

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"sluice/internal/lab/labtest"
)

// The scripts find only stand-in commands, which print how they were called.
func TestAnUpgradeRestartsARemovalStopsAndAPurgeForgets(t *testing.T) {
	const (
		units   = " sluice@*.service sluice.service\n"
		reload  = "systemctl daemon-reload\n"
		disable = " disable sluice@.service sluice.service\n"
	)
	systemd, noSystemd := t.TempDir(), t.TempDir()
	for _, path := range []string{systemd + "/systemctl", systemd + "/deb-systemd-invoke", systemd + "/rm", noSystemd + "/rm"} {
		labtest.Check(t, os.WriteFile(path, []byte("#!/bin/sh\necho \"${0##*/}\" \"$@\"\n"), 0o755))
	}
	// The argument is dpkg's word, or rpm's count of the versions that will be left.
	for _, c := range []struct{ script, argument, root, want, withoutSystemd string }{
		{script: "deb/postinstall", argument: "configure", want: reload + "deb-systemd-invoke try-restart" + units},
		{script: "deb/preremove", argument: "upgrade"},
		{script: "deb/preremove", argument: "remove", want: "deb-systemd-invoke stop" + units + "systemctl" + disable},
		{script: "deb/postremove", argument: "upgrade", want: reload},
		{script: "deb/postremove", argument: "remove", want: reload},
		{"deb/postremove", "purge", "", "rm -rf /var/lib/sluice\n" + reload, "rm -rf /var/lib/sluice\n"},

		{script: "deb/postinstall", argument: "configure", root: "/image"},
		{script: "deb/preremove", argument: "remove", root: "/image", want: "systemctl --root=/image" + disable},
		{"deb/postremove", "purge", "/image", "rm -rf /image/var/lib/sluice\n", "rm -rf /image/var/lib/sluice\n"},

		{script: "rpm/postinstall", argument: "2", want: reload + "systemctl try-restart" + units},
		{script: "rpm/preremove", argument: "1"},
		{script: "rpm/preremove", argument: "0", want: "systemctl stop" + units + "systemctl" + disable},
		{script: "rpm/postremove", argument: "0", want: reload},
	} {
		for path, want := range map[string]string{systemd: c.want, noSystemd: c.withoutSystemd} {
			script := exec.Command("/bin/sh", filepath.Join("scripts", c.script+".sh"), c.argument)
			script.Env = []string{"PATH=" + path, "DPKG_ROOT=" + c.root}
			if got, err := script.CombinedOutput(); err != nil || string(got) != want {
				t.Errorf("%s %s: got %q and %v, want %q", c.script, c.argument, got, err, want)
			}
		}
	}
}
