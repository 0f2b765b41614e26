package daemon

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"sluice/internal/daemon/api"
	"sluice/internal/daemon/device/devicetest"
	"sluice/internal/lab"
	"sluice/internal/settings"
)

// startWithQuotas runs a daemon of that name for veth1 and veth2, or without a name one for veth1 alone.
func startWithQuotas(t *testing.T, name, dir, text string) *manyRig {
	r := &manyRig{rig: newRig(t), host: devicetest.NewGroup(t)}
	r.host.Make("veth1", nil)
	r.host.Make("veth2", nil)
	midday := time.Now().UTC().Hour() - 12 // so that no test meets a renewal
	check(t, os.WriteFile(r.file, fmt.Appendf(nil, "timezone = 'Etc/GMT%+d'\ndev = 'veth*'\nstate_dir = %q\n%s", midday, dir, text), 0o600))
	return r.runAs(name)
}

func (r *manyRig) awaitQuota(used int64, setBy string, devs ...string) {
	r.t.Helper()
	for _, dev := range devs {
		got := "no answer"
		if !lab.Eventually(timeout, func() bool {
			if s, _ := r.at(dev).Status(r.t.Context(), api.Query{}); s.Egress != nil {
				got = fmt.Sprint(s.Egress.Quota.UsedBytes, s.Egress.RateSetBy, s.QuotaWarnings)
			}
			return got == fmt.Sprint(used, setBy, []string{})
		}) {
			r.t.Fatalf("%s has %s, want %d and %s", dev, got, used, setBy)
		}
	}
}

func TestANamedQuotaIsOneForAllInterfaces(t *testing.T) {
	const text = "egress = {quota = '2kB/day', quota_name = 'plan', over_quota = 'drop'}"
	dir := t.TempDir()
	r := startWithQuotas(t, "all", dir, text)
	r.host.Link("veth1").Egress.Deliver(t, devicetest.Datagram(9))
	r.awaitQuota(1000, "policy", "veth1", "veth2")
	r.host.Link("veth2").Egress.Deliver(t, devicetest.Datagram(9))
	r.awaitQuota(2000, "quota", "veth1", "veth2")
	r.host.Delete("veth2")
	r.host.Make("veth3", nil)
	r.awaitQuota(2000, "quota", "veth1", "veth3")

	for _, name := range []string{"all", "renamed", "", "all"} {
		r.stop()
		check(t, r.wait())
		r = startWithQuotas(t, name, dir, text)
		r.awaitQuota(2000, "quota", "veth1")
	}
	_, err := r.at("veth2").Set(t.Context(), settings.Request{ResetQuota: true})
	check(t, err)
	r.awaitQuota(0, "policy", "veth1", "veth2")
	r.stop()
	check(t, r.wait())
	startWithQuotas(t, "all", dir, text).awaitQuota(0, "policy", "veth1", "veth2")
}

func TestAResetNamesItsClassAsSetDoes(t *testing.T) {
	r := startWithQuotas(t, "", t.TempDir(), `[egress]
quota = '1kB/day'
over_quota = 'drop'
class = [{name = 'lan', match = {dport = 1}, class = [{name = 'kid', quota = '1kB/day', over_quota = 'drop'}]}]`)
	r.link.Egress.Deliver(t, devicetest.Datagram(9))
	r.awaitQuota(1000, "quota", "veth1")
	for class, want := range map[string]string{"default": "no quota of its own", "lan": "no quota of its own", "wan/kid": "has no class", "kid": "renewed", "lan/kid": "renewed"} {
		change, err := r.at("veth1").Set(t.Context(), settings.Request{ResetQuota: true, Class: class})
		if got := fmt.Sprint(change.Difference, err); !strings.Contains(got, want) {
			t.Errorf("%s: %s", class, got)
		}
	}
	r.awaitQuota(1000, "quota", "veth1")
}
