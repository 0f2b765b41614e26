package api

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"

	"sluice/internal/settings"
)

// ShellHeader carries the caller's SSH_CONNECTION, so that the daemon can refuse to cut that connection off.
const ShellHeader = "Sluice-Ssh-Connection"

type guestKey struct{}

// AsGuest marks the context of a caller who has fewer rights than the daemon, and so may not have it read a file.
func AsGuest(ctx context.Context) context.Context { return context.WithValue(ctx, guestKey{}, true) }

func isGuest(ctx context.Context) bool { return ctx.Value(guestKey{}) != nil }

type shellKey struct{}

// withShell returns the request's context, with the caller's shell if it names one.
func withShell(r *http.Request) context.Context {
	var hosts, ports [2]string
	_, _ = fmt.Sscan(r.Header.Get(ShellHeader), &hosts[0], &ports[0], &hosts[1], &ports[1]) // what is missing fails below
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
