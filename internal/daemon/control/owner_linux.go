package control

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"sluice/internal/daemon/api"
)

var errNotRoot = errors.New("only root can talk to the daemon; use sudo")

func explainPermission(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return errNotRoot
	}
	return err
}

// guestConn is from the user for whom root runs an exec.
type guestConn struct{ net.Conn }

// Accept turns away every user but root, the daemon's own and an exec's, whatever the directory's mode.
func (s *Socket) Accept() (net.Conn, error) {
	for {
		conn, err := s.AcceptUnix()
		if err != nil {
			return nil, err
		}
		switch uid, exec := peerUID(conn), s.address.exec; {
		case uid == 0 || uid == os.Geteuid():
			return conn, nil
		case exec.hasGuest() && uid == exec.user.UID:
			return guestConn{conn}, nil
		case exec.user.Unprivileged && uid == unmappedUID:
			return conn, nil // root, since the file's mode keeps all others out
		}
		_ = conn.Close()
	}
}

// unmappedUID is how a user namespace shows the users outside it.
const unmappedUID = 65534

// peerUID returns -1 if the kernel does not say.
func peerUID(conn *net.UnixConn) int {
	uid := -1
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				uid = int(peer.Uid)
			}
		})
	}
	return uid
}

// NoteGuest is the ConnContext of an http.Server on a Socket.
func NoteGuest(ctx context.Context, conn net.Conn) context.Context {
	if _, guest := conn.(guestConn); guest {
		return api.AsGuest(ctx)
	}
	return ctx
}
