package control

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

var errNotRoot = errors.New("only root can talk to the daemon; use sudo")

func explainPermission(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return errNotRoot
	}
	return err
}

// errGuestFile keeps an exec's command from reading files with the rights of root.
var errGuestFile = Refusal{errors.New("this exec was started with sudo, so only root can have it read a file; use sudo")}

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

type guestKey struct{}

// noteGuest is an http.Server's ConnContext.
func noteGuest(ctx context.Context, conn net.Conn) context.Context {
	_, guest := conn.(guestConn)
	return context.WithValue(ctx, guestKey{}, guest)
}

func isGuest(ctx context.Context) bool { return ctx.Value(guestKey{}) == true }
