package control

import (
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

// Accept turns away every user but root and the daemon's own, whatever the directory's mode.
func (s *Socket) Accept() (net.Conn, error) {
	for {
		conn, err := s.UnixListener.Accept()
		if err != nil || isOwner(conn.(*net.UnixConn)) {
			return conn, err
		}
		_ = conn.Close()
	}
}

func isOwner(conn *net.UnixConn) (owner bool) {
	raw, err := conn.SyscallConn()
	return err == nil && raw.Control(func(fd uintptr) {
		peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		owner = err == nil && (peer.Uid == 0 || int(peer.Uid) == os.Geteuid())
	}) == nil && owner
}
