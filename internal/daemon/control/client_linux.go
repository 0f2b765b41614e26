package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"sluice/internal/settings"
)

const (
	statusTimeout = 3 * time.Second
	changeTimeout = 30 * time.Second
)

// ErrNoDaemon is matched by the error for an address where no daemon runs.
var ErrNoDaemon = errors.New("shaping is off")

// Status asks the daemon for its state. One that is there but does not answer gives a Status with NoAnswer.
func (a Address) Status(ctx context.Context, q Query) (status Status, err error) {
	if q.Focus != "" && q.Focus != a.Dev {
		q = Query{Totals: true}
	}
	err = a.readStatus(ctx, q, &status)
	switch {
	case err == nil || errors.Is(err, ErrNoDaemon) || errors.Is(err, errNotRoot):
		return status, err
	case errors.Is(err, context.DeadlineExceeded):
		err = errors.New("the daemon does not answer")
	}
	return Status{Dev: a.Dev, Netns: a.Netns, NoAnswer: true, Reason: err.Error()}, nil
}

// readStatus gives a daemon that has begun to answer more time, since its classes may be a hundred megabytes.
func (a Address) readStatus(ctx context.Context, q Query, status *Status) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(statusTimeout, func() { cancel(context.DeadlineExceeded) })
	defer timer.Stop()
	body, err := a.open(ctx, http.MethodGet, "status?"+q.Encode(), nil)
	if err != nil {
		return err
	}
	if q.Most == 0 && !q.Totals {
		timer.Reset(changeTimeout)
	}
	return errors.Join(json.NewDecoder(body).Decode(status), body.Close())
}

// Set changes what the request names.
func (a Address) Set(ctx context.Context, request settings.Request) (change Change, err error) {
	err = a.call(ctx, changeTimeout, http.MethodPost, "set", request, &change)
	return change, err
}

// Reload makes the daemon read its file again.
func (a Address) Reload(ctx context.Context) (change Change, err error) {
	err = a.call(ctx, changeTimeout, http.MethodPost, "reload", nil, &change)
	return change, err
}

// Capture returns a stream of Records that lasts until ctx ends or the daemon stops.
func (a Address) Capture(ctx context.Context, request CaptureRequest) (io.ReadCloser, error) {
	return a.open(ctx, http.MethodPost, "capture", request)
}

func (a Address) call(ctx context.Context, timeout time.Duration, method, path string, request, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	body, err := a.open(ctx, method, path, request)
	if err != nil {
		return err
	}
	return errors.Join(json.NewDecoder(body).Decode(reply), body.Close())
}

func (a Address) open(ctx context.Context, method, path string, request any) (io.ReadCloser, error) {
	var body []byte
	if request != nil {
		body, _ = json.Marshal(request) // our requests hold only text
	}
	message, err := http.NewRequestWithContext(ctx, method, "http://sluice/v1/"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if method == http.MethodPost {
		message.Header.Set(shellHeader, sshConnection())
	}
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", a.path())
	}}
	response, err := transport.RoundTrip(message)
	switch {
	case errors.Is(err, fs.ErrNotExist) && a.isBound():
		return nil, fmt.Errorf("no answer from the daemon on %s: its socket was deleted; try again in a second", a.Dev)
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ECONNREFUSED):
		return nil, fmt.Errorf("%w: no daemon runs on %s in this network namespace; \"sluice status\" lists them all", ErrNoDaemon, a.Dev)
	case err != nil:
		return nil, explainPermission(fmt.Errorf("no answer from the daemon on %s: %w", a.Dev, err))
	case response.StatusCode == http.StatusOK:
		return response.Body, nil
	}
	reason, err := io.ReadAll(response.Body)
	err = errors.Join(errors.New(strings.TrimSpace(string(reason))), err, response.Body.Close())
	if response.StatusCode == http.StatusBadRequest {
		return nil, Refusal{err}
	}
	return nil, err
}

// isBound reports whether a process of this network namespace has the address, though its file may be gone.
func (a Address) isBound() bool {
	sockets, _ := os.ReadFile("/proc/thread-self/net/unix") // without it, the missing file is all we know
	return bytes.Contains(sockets, []byte(" "+a.path()+"\n"))
}
