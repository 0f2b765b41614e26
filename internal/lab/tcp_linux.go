package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// TCP describes a transfer whose every byte is checked on arrival.
type TCP struct {
	From, To   *Host
	Address    netip.Addr // of To
	Port       uint16     // any free one if zero
	Source     netip.Addr // of From; optional
	Congestion string     // "cubic" if empty, whatever the machine's default
	DSCP       uint8
	Ceiling    int // bit/s that the sender keeps under by itself; optional
}

// A Transfer is what a receiver got, and in how long.
type Transfer struct {
	Bytes   int64
	Elapsed time.Duration
}

// BitsPerSecond is the transfer's goodput.
func (t Transfer) BitsPerSecond() float64 { return float64(t.Bytes) * 8 / t.Elapsed.Seconds() }

// Send transfers exactly size bytes.
func (t TCP) Send(ctx context.Context, size int64) (Transfer, error) {
	s, err := t.start(size)
	if err != nil {
		return Transfer{}, err
	}
	select {
	case <-s.ended:
	case <-ctx.Done():
	}
	transfer, err := s.Stop()
	if err == nil && transfer.Bytes != size {
		err = errors.Join(fmt.Errorf("%d of %d bytes arrived", transfer.Bytes, size), ctx.Err())
	}
	return transfer, err
}

// Sleep waits for the given time, unless the context ends first.
func Sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// A Stream is a transfer under way.
type Stream struct {
	sender, receiver *net.TCPConn
	began            time.Time
	received         atomic.Int64
	ended            chan struct{}
	err              error
}

// Start begins a transfer that lasts until Stop, or until the lab closes.
func (t TCP) Start() (*Stream, error) { return t.start(math.MaxInt64) }

func (t TCP) start(size int64) (*Stream, error) {
	listener, err := t.To.Listen("tcp", netip.AddrPortFrom(t.Address, t.Port).String())
	if err != nil {
		return nil, err
	}
	defer listener.Close() //nolint:errcheck // Nothing is written to a listener.
	dialer := net.Dialer{Timeout: patience, Control: t.configure}
	if t.Source.IsValid() {
		dialer.LocalAddr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(t.Source, 0))
	}
	sender, err := Open(t.From, func() (net.Conn, error) { return dialer.Dial("tcp", listener.Addr().String()) })
	if err != nil {
		return nil, err
	}
	s := &Stream{sender: sender.(*net.TCPConn), began: time.Now(), ended: make(chan struct{})}
	// Accept only after sending: data completes a handshake whose last packet was dropped.
	go s.send(size)
	_ = listener.(*net.TCPListener).SetDeadline(time.Now().Add(patience))
	if s.receiver, err = listener.(*net.TCPListener).AcceptTCP(); err != nil {
		_ = sender.Close()
		return nil, err
	}
	go func() {
		s.err = s.verify()
		close(s.ended)
	}()
	t.From.lab.onClose(func() { _, _ = s.Stop() })
	return s, nil
}

func (t TCP) configure(_, _ string, socket syscall.RawConn) error {
	congestion := t.Congestion
	if congestion == "" {
		congestion = "cubic"
	}
	return control(socket, func(fd int) error {
		if t.Ceiling > 0 {
			if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_MAX_PACING_RATE, t.Ceiling/8); err != nil {
				return err
			}
		}
		return errors.Join(unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, congestion), setDSCP(fd, t.Address, t.DSCP))
	})
}

// The payload repeats with a prime period, so that no misplaced segment can match it.
const period = 262139

// payload is two periods long: a period's worth can be sliced from any offset.
var payload = sync.OnceValue(func() []byte {
	once := make([]byte, period)
	_, _ = rand.NewChaCha8([32]byte{}).Read(once)
	return bytes.Repeat(once, 2)
})

func (s *Stream) send(size int64) {
	for ; size > 0; size -= period {
		if _, err := s.sender.Write(payload()[:min(size, period)]); err != nil {
			return // The receiver reports a broken connection.
		}
	}
	_ = s.sender.CloseWrite()
}

func (s *Stream) verify() error {
	buffer := make([]byte, period)
	for {
		n, err := s.receiver.Read(buffer)
		offset := s.received.Load()
		if !bytes.Equal(buffer[:n], payload()[offset%period:][:n]) {
			return fmt.Errorf("the stream is corrupt in the %d bytes from offset %d", n, offset)
		}
		s.received.Add(int64(n))
		if errors.Is(err, io.EOF) || errors.Is(err, net.ErrClosed) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// Progress is what has arrived, and been found correct, so far.
func (s *Stream) Progress() Transfer { return Transfer{s.received.Load(), time.Since(s.began)} }

// Stop ends the stream at once. It fails if the stream was corrupted or broken.
func (s *Stream) Stop() (Transfer, error) {
	transfer := s.Progress()
	for _, conn := range []*net.TCPConn{s.receiver, s.sender} {
		_ = conn.SetLinger(0) // Unsent data must not trickle into the next measurement.
		_ = conn.Close()
	}
	<-s.ended
	return transfer, s.err
}

func control(socket syscall.RawConn, f func(fd int) error) (err error) {
	if closed := socket.Control(func(fd uintptr) { err = f(int(fd)) }); closed != nil {
		return closed
	}
	return err
}

func setDSCP(fd int, to netip.Addr, dscp uint8) error {
	if to.Is4() {
		return unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_TOS, int(dscp)<<2)
	}
	return unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_TCLASS, int(dscp)<<2)
}
