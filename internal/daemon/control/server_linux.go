package control

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"sluice/internal/settings"
)

const (
	maxRequestBytes = 64 << 10
	clientTimeout   = 10 * time.Second
)

// Daemon is what the socket gives access to.
type Daemon interface {
	Status(Query) Status
	Set(context.Context, settings.Request) (Change, error)
	Reload(context.Context) (Change, error)
	// Capture passes pieces of a stream of Records to send, until that fails or ctx ends.
	Capture(ctx context.Context, request CaptureRequest, send func([]byte) error) error
}

// NewServer returns the server of the control socket. A client that stalls
// holds up only its own request, and not for long.
func NewServer(d Daemon) *http.Server {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /v1/status", func(w http.ResponseWriter, r *http.Request) {
		allowMoreTime(w)
		w.Header().Set("Content-Type", "application/json")
		_ = d.Status(ParseQuery(r.URL.Query())).WriteJSON(w) // a client that has left needs no answer
	})
	routes.HandleFunc("POST /v1/reload", func(w http.ResponseWriter, r *http.Request) {
		if isGuest(r.Context()) {
			answer(w, nil, errGuestFile)
			return
		}
		allowMoreTime(w)
		change, err := d.Reload(withShell(r))
		answer(w, change, err)
	})
	routes.HandleFunc("POST /v1/set", withRequest(func(w http.ResponseWriter, r *http.Request, request settings.Request) {
		if isGuest(r.Context()) && request.NamesFile() {
			answer(w, nil, errGuestFile)
			return
		}
		allowMoreTime(w)
		change, err := d.Set(withShell(r), request)
		answer(w, change, err)
	}))
	routes.HandleFunc("POST /v1/capture", withRequest(func(w http.ResponseWriter, r *http.Request, request CaptureRequest) {
		stream, started := http.NewResponseController(w), false
		err := d.Capture(r.Context(), request, func(records []byte) error {
			started = true
			// A reader in a pipe may pause for as long as it likes; it only misses packets.
			if err := errors.Join(stream.SetReadDeadline(time.Time{}), stream.SetWriteDeadline(time.Time{})); err != nil {
				return err
			}
			_, err := w.Write(records)
			return errors.Join(err, stream.Flush())
		})
		if !started {
			answer(w, nil, err)
		}
	}))
	if pods, ok := d.(PodSyncer); ok {
		routes.HandleFunc("POST /v1/pod", syncPod(pods))
	}
	return &http.Server{Handler: routes, ConnContext: noteGuest, ReadTimeout: clientTimeout, WriteTimeout: clientTimeout, MaxHeaderBytes: maxRequestBytes}
}

// allowMoreTime keeps the connection for as long as the client waits.
func allowMoreTime(w http.ResponseWriter) {
	conn, deadline := http.NewResponseController(w), time.Now().Add(changeTimeout)
	_, _ = conn.SetReadDeadline(deadline), conn.SetWriteDeadline(deadline) // they fail only if the client has left
}

func withRequest[T any](handle func(http.ResponseWriter, *http.Request, T)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request T
		decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestBytes))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&request); err != nil {
			answer(w, nil, Refusal{err})
			return
		}
		handle(w, r, request)
	}
}

func answer(w http.ResponseWriter, body any, err error) {
	switch {
	case errors.As(err, new(Refusal)):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case err != nil:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	default:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(body) // a client that has left needs no answer
	}
}
