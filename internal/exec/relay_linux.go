package exec

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	relayBytes = 32 << 10
	// resetTimeout bounds the wait for the data that comes before a reset to be taken.
	resetTimeout = 30 * time.Second
)

// join copies both ways until both have ended. It passes on a half-close as one, and a reset as one.
func join(client, server *net.TCPConn, uploading *atomic.Int64) {
	var broken atomic.Bool
	var both sync.WaitGroup
	both.Go(func() { pump(server, client, uploading, &broken) })
	pump(client, server, new(atomic.Int64), &broken)
	both.Wait()
	for _, conn := range []*net.TCPConn{client, server} {
		if broken.Load() {
			reset(conn)
		} else {
			_ = conn.Close() // the kernel delivers the rest
		}
	}
}

// pump does not use io.Copy, whose splice would add a pipe of a megabyte.
func pump(to, from *net.TCPConn, held *atomic.Int64, broken *atomic.Bool) {
	for buffer := make([]byte, relayBytes); ; {
		n, err := from.Read(buffer)
		// A write that met the reset leaves only an end of file for the reader.
		if errors.Is(err, io.EOF) && !broken.Load() {
			_ = to.CloseWrite() // if it is broken, the other direction finds out
			return
		} else if err != nil {
			broken.Store(true)
			reset(to)
			return
		}
		held.Add(int64(n))
		_, err = to.Write(buffer[:n])
		held.Add(-int64(n))
		if err != nil {
			// The other direction may still have to deliver what came before the reset.
			broken.Store(true)
			_ = from.SetWriteDeadline(time.Now().Add(resetTimeout))
			return
		}
	}
}

// reset aborts a connection, once what was written to it has arrived.
func reset(conn *net.TCPConn) {
	for deadline := time.Now().Add(resetTimeout); isSending(conn) && time.Now().Before(deadline); {
		time.Sleep(drainInterval)
	}
	_, _ = conn.SetLinger(0), conn.Close() // they fail if it is closed already
}

func isSending(conn *net.TCPConn) (sending bool) {
	if socket, err := conn.SyscallConn(); err == nil {
		_ = socket.Control(func(fd uintptr) {
			info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
			sending = err == nil && info.State != unix.BPF_TCP_CLOSE && info.Unacked+info.Notsent_bytes > 0
		})
	}
	return sending
}
