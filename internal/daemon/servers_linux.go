package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"

	"sluice/internal/daemon/control"
	"sluice/internal/daemon/metrics"
)

// maxClients bounds the memory and descriptors that each server's clients can take.
const maxClients = 256

// servers are the control socket and the metrics port.
type servers map[*http.Server]net.Listener

func (d *daemon) listen() (servers, error) {
	all := servers{}
	switch socket, err := control.Listen(d.address); {
	case errors.Is(err, fs.ErrExist):
		return all, err
	case err != nil:
		// Shaping is worth more than being asked about it.
		d.log.Warn("there is no control socket, so status, set and reload will not work; set SLUICE_RUNTIME_DIR to a folder that can be written", "reason", err)
	default:
		all[control.NewServer(d)] = socket
	}
	if addr := d.options.MetricsAddr; addr != "" {
		port, err := net.Listen("tcp", addr)
		if err != nil {
			return all, fmt.Errorf("cannot serve metrics; give --metrics a free address such as 127.0.0.1:9469: %w", err)
		}
		all[metrics.NewServer(func() control.Status { return d.Status(false) })] = port
	}
	return all, nil
}

func (all servers) serve(log *slog.Logger) {
	for server, listener := range all {
		// Clients can cause these lines at will.
		server.ErrorLog = slog.NewLogLogger(log.Handler(), slog.LevelDebug)
		go server.Serve(netutil.LimitListener(listener, maxClients)) //nolint:errcheck // it ends when closed
	}
}

// close gives a capture a moment to send its last packets, and waits for no client beyond that.
func (all servers) close() {
	ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	for server, listener := range all {
		_, _, _ = server.Shutdown(ctx), server.Close(), listener.Close()
	}
}
