package control

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"

	"github.com/prometheus/procfs"

	"sluice/internal/settings"
)

// shellHeader carries the caller's SSH_CONNECTION, so that the daemon can refuse to cut that connection off.
const shellHeader = "Sluice-Ssh-Connection"

// sshConnection looks in the processes above this one too, since sudo removes the variable.
func sshConnection() string {
	for pid := os.Getpid(); pid > 1; {
		process, err := procfs.NewProc(pid)
		if err != nil {
			break
		}
		variables, _ := process.Environ() // another user's cannot be read
		for _, variable := range variables {
			if value, ok := strings.CutPrefix(variable, "SSH_CONNECTION="); ok {
				return strings.Join(strings.Fields(value), " ")
			}
		}
		stat, _ := process.Stat() // if it has ended, so does the search
		pid = stat.PPID
	}
	return ""
}

type shellKey struct{}

// withShell returns the request's context, with the caller's shell if it names one.
func withShell(r *http.Request) context.Context {
	var hosts, ports [2]string
	_, _ = fmt.Sscan(r.Header.Get(shellHeader), &hosts[0], &ports[0], &hosts[1], &ports[1]) // what is missing fails below
	var ends [2]netip.AddrPort
	for i := range ends {
		end, err := netip.ParseAddrPort(net.JoinHostPort(hosts[i], ports[i]))
		if err != nil {
			return r.Context()
		}
		ends[i] = netip.AddrPortFrom(end.Addr().Unmap(), end.Port())
	}
	return context.WithValue(r.Context(), shellKey{}, settings.Shell{Client: ends[0], Server: ends[1]})
}

// CallersShell returns the ssh connection over which a change was asked for, if there is one.
func CallersShell(ctx context.Context) (settings.Shell, bool) {
	shell, ok := ctx.Value(shellKey{}).(settings.Shell)
	return shell, ok
}
