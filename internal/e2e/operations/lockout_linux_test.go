package operations

import (
	"fmt"
	"net/netip"
	"testing"

	"sluice/internal/lab"
	"sluice/internal/lab/labtest"
)

func TestAChangeThatWouldCutOffItsCallerIsRefused(t *testing.T) {
	const slow = "[egress]\nrate = '100bit'\n"
	r := start(t, slow+"class = [{ name = 'ssh', match = { port = 22 }, exempt = true }]")
	// As under sudo, only a process above the command has the variable.
	overSSH := func(client, server netip.Addr, args ...string) *lab.Process {
		login := []string{fmt.Sprintf("SSH_CONNECTION=%v 40000 %v 22", client, server), "sh", "-c", `env -u SSH_CONNECTION "$@"; exit $?`, "sh", labtest.Binary(t)}
		return labtest.Must(r.Router.Start("env", append(append(login, args...), "--dev", lab.ToServer)...))(t)
	}
	const refusal, warning = "egress: rate 100 bit/s would lock you out", "egress: rate 100 bit/s also applies to ssh"
	r.write(slow)
	fails(t, overSSH(lab.Server4, lab.ServerGateway4, "set", "--config", r.file), 2, refusal, "--force")
	fails(t, overSSH(lab.Server4, lab.ServerGateway4, "reload"), 2, refusal)
	equal(t, "changes", r.status().Changes, 0)
	fails(t, overSSH(lab.Server4, lab.ServerGateway4, "reload", "--force"), 0, warning)

	r.control("set", "--rate", "1mbit")
	fails(t, overSSH(lab.Server4, lab.ServerGateway4, "set", "--rate", "100bit"), 2, refusal)
	fails(t, overSSH(lab.Client4, lab.ClientGateway4, "set", "--rate", "100bit"), 0, warning) // over another interface
	r.control("set", "--rate", "1mbit")
	fails(t, overSSH(lab.Server4, lab.ServerGateway4, "set", "--rate", "100bit", "--force"), 0, warning)
	fails(t, r.sluice("check", r.file), 0, warning)
}
