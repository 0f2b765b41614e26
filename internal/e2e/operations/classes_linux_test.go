package operations

import (
	"fmt"
	"strings"
	"testing"

	"sluice/internal/daemon/api"
	"sluice/internal/lab"
)

func TestOneClassCanBeSeenAmongThousands(t *testing.T) {
	const classes = 1200 // enough to be streamed
	var policy strings.Builder
	policy.WriteString("metrics_classes = 1000\n[egress]\nrate = '1gbit'\n[[egress.class]]\nname = 'tower'\nmatch = [{ proto = 'udp' }]\n")
	for i := range classes {
		fmt.Fprintf(&policy, "[[egress.class.class]]\nname = 'flat-%d'\nmatch = [{ dport = %d }]\nrate = '9mbit'\n", i, 5000+i)
	}
	r := start(t, policy.String(), "--metrics", metrics)
	mentions(t, r.Log(), "metrics show 1000 of 1202 classes")
	for _, port := range []uint16{5007, 5008} {
		flow := lab.UDP{From: r.Client, To: r.receiver(port).Address, Length: length, Duration: patience, Gap: lab.GapAt(1e6, length)}
		go flow.Send(t.Context()) //nolint:errcheck // the figures tell if it failed
	}

	own := decode[api.Status](t, r.control("status", "--class", "tower/flat-7", "--hosts", "--json")).Egress
	if len(own.Classes) != 1 || own.Classes[0].Path != "/tower/flat-7" || len(own.Flows) != 1 || own.Flows[0].Class != "flat-7" || own.Hosts[0].Class != "flat-7" {
		t.Errorf("want only flat-7 and its flow; got %+v", own)
	}
	whole := r.status().Egress
	equal(t, "classes", len(whole.Classes), classes+3)
	equal(t, "the tower's packets", whole.Classes[0].Packets.In, whole.Classes[8].Packets.In+whole.Classes[9].Packets.In)
	equal(t, "below the tower", len(decode[api.Status](t, r.control("status", "--class", "tower", "--json")).Egress.Classes), classes+2)

	mentions(t, r.control("status"), "tower", "flat-7 9.00Mbit", "flat-8 9.00Mbit", "quieter classes are not shown")
	mentions(t, r.control("status", "--class", "tower", "--all"), "egress, class tower", "flat-1199", "└ tower (rest)")
	fails(t, r.sluice("status", "--class", "Flat-7"), 2, `there is no class "Flat-7"; did you mean "flat-7"?`)
	mentions(t, r.get(metrics+"/metrics"), `sluice_class_info{class="flat-998",dev="right",direction="egress",parent="tower/"} 1`,
		`sluice_hidden_classes{dev="right",direction="egress"} 202`, `sluice_parent_bytes_total{class="tower/"`)
}
