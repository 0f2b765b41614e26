package operations

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sluice/internal/daemon/api"
	"sluice/internal/lab"
	"sluice/internal/lab/labtest"
)

// withAltNames returns a rig that has no daemon yet, and every name of its interface.
func withAltNames(t *testing.T) (*rig, []string) {
	labtest.NeedPrograms(t, "ip")
	r := &rig{Row: labtest.Row(t), t: t, file: filepath.Join(t.TempDir(), "policy.toml")}
	names := []string{lab.ToServer, "uplink", strings.Repeat("long", 30)}
	for _, name := range names[1:] {
		labtest.Must(r.Router.Run("ip", "link", "property", "add", "dev", lab.ToServer, "altname", name))(t)
	}
	return r, names
}

func TestAnyNameOfAnInterfaceFindsItsDaemon(t *testing.T) {
	r, names := withAltNames(t)
	for _, flags := range [][]string{
		{"--dev", names[0]}, {"--dev", names[1]}, {"--dev", names[2]},
		{"--dev", names[1], "--dev", "r*", "--dev", names[2]},
	} {
		r.write("egress.rate = '1mbit'")
		r.Daemon = labtest.Daemon(t, r.Router, append(flags, "--config", r.file)...)
		for _, r.Dev = range names {
			r.control("set", "--rate", "2mbit")
			equal(t, "rate", r.status().Egress.Rate.BitsPerSecond, 2e6)
			mentions(t, r.control("reload"), "was 2 Mbit/s")
			fails(t, r.sluice("capture", "--dev", r.Dev, "--class", "none", "-w", os.DevNull), 2, `no class "none"`)
			fails(t, r.sluice("run", "--dev", r.Dev, "--rate", "1mbit"), 1, "already running")
		}
		listed := decode[[]api.Status](t, labtest.Must(r.Router.Run(labtest.Binary(t), "status", "--json"))(t))
		if len(listed) != 1 || !listed[0].Shaping {
			t.Errorf("%v: status lists %+v", flags, listed)
		}
		labtest.Check(t, r.Stop())
	}
	fails(t, r.sluice("run", "--dev", "r*", "--name", names[1], "--rate", "1mbit"), 2, "is an interface")
}

func TestAFileMayCallTheInterfaceByAnotherOfItsNames(t *testing.T) {
	r, names := withAltNames(t)
	r.write("dev = 'uplink'\negress.rate = '1mbit'")
	r.Daemon = labtest.Daemon(t, r.Router, "--config", r.file)
	r.Dev = names[0]
	r.write("dev = '" + names[0] + "'\negress.rate = '2mbit'")
	mentions(t, r.control("reload"), "was 1 Mbit/s")
}

func TestARenamedInterfaceThatKeepsItsOldNameHasOneDaemon(t *testing.T) {
	r, _ := withAltNames(t)
	r.Daemon = labtest.Daemon(t, r.Router, "--dev", lab.ToServer, "--rate", "1mbit")
	labtest.Must(r.Router.Run("sh", "-ec", "ip link set right down; ip link set right name wan; ip link property add dev wan altname right; ip link set wan up"))(t)
	r.awaitShaping("wan")
	second := r.sluice("run", "--dev", "wan", "--rate", "1mbit")
	r.await("the second daemon to be refused", second.Exited)
	fails(t, second, 1, "sluice set")
}

func TestAQuotaIsTheSameUnderEveryName(t *testing.T) {
	r, names := withAltNames(t)
	dir := t.TempDir()
	r.write(midday() + "[egress]\nquota = '1GB/month'\nover_quota = '1mbit'")
	labtest.Check(t, r.Router.Sysctl("net/ipv6/conf/all/disable_ipv6", "1"))
	// This is how the first release stored it, under the name that it was given.
	inode := strings.TrimSpace(labtest.Must(r.Router.Run("stat", "-Lc", "%i", "/proc/self/ns/net"))(t))
	stored := fmt.Sprintf(`{"version": 1, "quotas": {"egress": {"at": %q, "bytes": 5000000}}}`, time.Now().Format(time.RFC3339))
	labtest.Check(t, os.WriteFile(filepath.Join(dir, names[1]+"@"+inode+".json"), []byte(stored), 0o600))
	for i, name := range names {
		r.Daemon = labtest.Daemon(t, r.Router, "--dev", name, "--config", r.file, "--state-dir", dir)
		to := r.receiver(uint16(80 + i))
		r.send(to, 1, 0)
		equal(t, "used under "+name, r.status().Egress.Quota.UsedBytes, int64(5_000_000+(i+1)*length))
		labtest.Check(t, r.Stop())
	}
}
