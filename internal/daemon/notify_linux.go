package daemon

import (
	"log/slog"

	systemd "github.com/coreos/go-systemd/v22/daemon"
)

// notify does not wait, since the service manager's socket may be full.
func (s *Supervisor) notify(state string) { _, _ = s.notices.Write([]byte(state)) }

// notifySocket sends each write to the service manager as one message.
type notifySocket struct{ log *slog.Logger }

func (n notifySocket) Write(state []byte) (int, error) {
	if _, err := systemd.SdNotify(false, string(state)); err != nil {
		n.log.Debug("cannot notify systemd", "reason", err)
	}
	return len(state), nil
}
