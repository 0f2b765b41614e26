package exec

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

var loopbacks = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}

// forwarder carries TCP from the command's loopback to the host's, as three connections in a row:
//
//	command ── loopback ── relay ══ link ══ relay ── loopback ── server
//
// The one on the link is real TCP, which meets its delay and loss.
type forwarder struct {
	inside, gateway namespace
	log             *slog.Logger
	uploading       atomic.Int64 // bytes for a server that the relays have read and not yet written
}

// forward listens until the process ends. A connection keeps its version of IP if the server has that.
func (f *forwarder) forward(port uint16, versions int) error {
	var complaint sync.Once
	for version := range versions {
		loopback, other := netip.AddrPortFrom(loopbacks[version], port), netip.AddrPortFrom(loopbacks[1-version], port)
		gateway := netip.AddrPortFrom(gatewayAddresses[version], port)
		err := f.relay(f.inside, loopback, func() (conn *net.TCPConn, err error) {
			err = f.inside.do(func() (err error) { conn, err = dial(gateway); return err })
			return conn, err
		})
		if err != nil {
			return err
		}
		err = f.relay(f.gateway, gateway, func() (*net.TCPConn, error) {
			conn, err := dial(loopback)
			if err == nil {
				return conn, nil
			}
			if conn, _ = dial(other); conn != nil {
				return conn, nil
			}
			complaint.Do(func() {
				f.log.Warn(fmt.Sprintf("no server answers on port %d of the host's loopback", port), "reason", err)
			})
			return nil, err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// relay joins each connection to an address with one that it opens.
func (f *forwarder) relay(in namespace, address netip.AddrPort, open func() (*net.TCPConn, error)) error {
	const restWhenFull = 10 * time.Millisecond // of descriptors
	config := net.ListenConfig{KeepAlive: -1, Control: limitBuffers(address)}
	config.SetMultipathTCP(false)
	var listener net.Listener
	if err := in.do(func() (err error) {
		listener, err = config.Listen(context.Background(), "tcp", address.String())
		return err
	}); err != nil {
		return err
	}
	go func() {
		for {
			client, err := listener.(*net.TCPListener).AcceptTCP()
			if err != nil {
				time.Sleep(restWhenFull)
				continue
			}
			go func() {
				if server, err := open(); err != nil {
					reset(client)
				} else {
					join(client, server, &f.uploading)
				}
			}()
		}
	}()
	return nil
}

func dial(address netip.AddrPort) (*net.TCPConn, error) {
	dialer := net.Dialer{KeepAlive: -1, Control: limitBuffers(address)}
	return dialer.DialTCP(context.Background(), "tcp", netip.AddrPort{}, address)
}

// limitBuffers keeps a relay from swallowing megabytes that the link has yet to
// carry, so that the sender is held back as it would be by a real one.
func limitBuffers(address netip.AddrPort) func(_, _ string, socket syscall.RawConn) error {
	const ethernetSegment = 1460
	return func(_, _ string, socket syscall.RawConn) (err error) {
		return cmp.Or(socket.Control(func(fd uintptr) {
			set := func(level, option, value int) { err = cmp.Or(err, unix.SetsockoptInt(int(fd), level, option, value)) }
			set(unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, relayBytes)
			if address.Addr().IsLoopback() {
				set(unix.SOL_SOCKET, unix.SO_RCVBUF, relayBytes)
				// The kernel sizes the other end's send buffer in segments, which here would be 64 KiB each.
				set(unix.IPPROTO_TCP, unix.TCP_MAXSEG, ethernetSegment)
			}
		}), err)
	}
}
