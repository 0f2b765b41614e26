//go:build vm

package stock

import (
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"sluice/internal/daemon/api"
	"sluice/internal/daemon/control"
	"sluice/internal/lab"
	"sluice/internal/lab/labtest"
)

// Conntrack is a module here, which the daemon has no capability to load by itself.
func TestUnitRunsTheHomeExampleBehindNAT(t *testing.T) {
	s := newSystem(t)
	s.install()
	s.sh("cp /usr/share/sluice/examples/home.toml /etc/sluice/%s.toml", card)
	t.Cleanup(func() { s.sh("systemctl stop %s", unit) })
	s.sh("systemctl start %s", unit)
	s.wantConfined()

	s.sh(`nft 'table ip home { chain outward { type nat hook postrouting priority 100; oifname "%s" masquerade; }; }'`, card)
	t.Cleanup(func() { s.sh("nft delete table ip home") })
	s.upload.Ceiling = slow
	labtest.Must(s.upload.Start())(t)
	daemon := labtest.Must(control.Here(card))(t)
	isInside := func(host api.Host) bool { return host.Address == lab.Client4.String() }
	eventually(t, "the inside host is seen both ways", func() bool {
		status := labtest.Must(daemon.Status(t.Context(), api.Query{Busiest: true}))(t)
		return !status.NoAnswer && slices.ContainsFunc(status.Egress.Hosts, isInside) && slices.ContainsFunc(status.Ingress.Hosts, isInside)
	})
}

// The sandbox must show the daemon the cgroup tree and the users' names.
func TestUnitHoldsAServiceAndAUser(t *testing.T) {
	const bytes, port = 50_000, 7001
	s := newSystem(t)
	s.install()
	s.configure(card, fmt.Sprintf("egress.class = [%s]\ningress.class = [%[1]s]", `
		{ name = "service", match = { cgroup = "system.slice/copy.service" }, rate = "1mbit" },
		{ name = "user", match = { user = "nobody" }, rate = "1mbit" }`))
	t.Cleanup(func() { s.sh("systemctl stop %s", unit) })
	s.sh("systemctl start %s", unit)
	s.wantConfined()
	if log := s.sh("journalctl --output cat _PID=%d", s.status().PID); !strings.Contains(log, "does not exist yet") {
		t.Errorf("no warning of the missing cgroup:\n%s", log)
	}

	listener := labtest.Must(s.upload.To.Listen("tcp", netip.AddrPortFrom(lab.Server4, port).String()))(t)
	defer listener.Close() //nolint:errcheck // The test is over.
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = io.CopyN(conn, conn, bytes) // The script notices a failure.
			_ = conn.Close()
		}
	}()
	script := fmt.Sprintf("exec 3<>/dev/tcp/%v/%d; head -c %d /dev/zero >&3; wc -c <&3 | grep -qx %[3]d", lab.Server4, port, bytes)
	for _, service := range []string{"copy", "copy", "other"} {
		s.sh("systemd-run --wait --collect --uid nobody --unit %s --property RuntimeMaxSec=60 bash --norc -ec '%s'", service, script)
	}
	status := s.status()
	for _, d := range []*api.Direction{status.Egress, status.Ingress} {
		if service, user := d.Classes[0].Bytes.Sent, d.Classes[1].Bytes.Sent; service < 2*bytes || user < bytes {
			t.Errorf("the service's class sent %d bytes, and the user's %d", service, user)
		}
	}
}
