package lab

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"syscall"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"
)

const (
	batchSize = 64 // messages for each sendmmsg or recvmmsg
	stampSize = 16 // a datagram begins with its sequence number and the time it was sent
)

// UDP describes a run of numbered datagrams. It ends after Count or Duration, whichever is set and comes first.
type UDP struct {
	From     *Host
	To       netip.AddrPort
	Source   netip.Addr // of From; optional
	Length   int        // of each IP packet: at least 44, or 64 over IPv6
	Count    int
	Duration time.Duration
	Gap      time.Duration // between datagrams; zero sends as fast as possible
	Segments int           // above one, datagrams leave in super-packets of so many (GSO)
	Burst    int           // above one, so many datagrams are due at once, and the gap is their mean
	DSCP     uint8
	Persist  bool // while the sender has no route, its datagrams are lost and the run goes on
}

// GapAt is the time between packets of a length that gives a rate.
func GapAt(bitsPerSecond float64, length int) time.Duration {
	return time.Duration(float64(length) * 8 / bitsPerSecond * float64(time.Second))
}

func udpHeaders(address netip.Addr) int {
	if address.Is4() {
		return 20 + 8
	}
	return 40 + 8
}

// Send sends the datagrams and returns how many. The end of the context stops it early, without error.
func (u UDP) Send(ctx context.Context) (sent int, err error) {
	size, segments := u.Length-udpHeaders(u.To.Addr()), max(u.Segments, 1)
	if size < stampSize || u.Count == 0 && u.Duration == 0 {
		return 0, errors.New("a UDP run needs room for its stamp, and a count or a duration")
	}
	conn, err := u.open(size)
	if err != nil {
		return 0, err
	}
	defer conn.Close() //nolint:errcheck // Datagrams are not buffered.
	batcher, messages, to := ipv4.NewPacketConn(conn), newMessages(size*segments, 0), net.UDPAddrFromAddrPort(u.To)

	began := time.Now()
	more := func(next int) bool {
		return (u.Count == 0 || next < u.Count) && (u.Duration == 0 || time.Duration(next)*u.Gap < u.Duration)
	}
	due := func(next int) time.Time { return began.Add(time.Duration(next-next%max(u.Burst, 1)) * u.Gap) }
	for more(sent) && ctx.Err() == nil && (u.Duration == 0 || time.Since(began) < u.Duration) {
		sleepUntil(due(sent))
		now, filled := time.Now(), 0
		for next := sent; filled < len(messages) && more(next) && !due(next).After(now); filled++ {
			data := messages[filled].Buffers[0][:0]
			for ; len(data) < size*segments && more(next); next++ {
				datagram := data[len(data) : len(data)+size]
				binary.BigEndian.PutUint64(datagram, uint64(next))
				binary.BigEndian.PutUint64(datagram[8:], uint64(now.UnixNano()))
				data = data[:len(data)+size]
			}
			messages[filled].Buffers[0], messages[filled].Addr = data, to
		}
		written, err := batcher.WriteBatch(messages[:filled], 0)
		if u.Persist && errors.Is(err, unix.ENETUNREACH) {
			written = filled
		} else if err != nil {
			return sent, err
		}
		for _, message := range messages[:written] {
			sent += len(message.Buffers[0]) / size
		}
	}
	return sent, nil
}

// open leaves the socket unconnected, so that ICMP errors do not end the run.
func (u UDP) open(size int) (*net.UDPConn, error) {
	source := u.Source
	if !source.IsValid() {
		source = netip.IPv6Unspecified()
		if u.To.Addr().Is4() {
			source = netip.IPv4Unspecified()
		}
	}
	return u.From.listenUDP(netip.AddrPortFrom(source, 0), func(fd int) error {
		if u.Segments > 1 {
			if err := unix.SetsockoptInt(fd, unix.IPPROTO_UDP, unix.UDP_SEGMENT, size); err != nil {
				return err
			}
		}
		return errors.Join(setDSCP(fd, source, u.DSCP), enlarge(fd, unix.SO_SNDBUFFORCE, unix.SO_SNDBUF))
	})
}

func (h *Host) listenUDP(address netip.AddrPort, configure func(fd int) error) (*net.UDPConn, error) {
	network := "udp6"
	if address.Addr().Is4() {
		network = "udp4"
	}
	config := net.ListenConfig{Control: func(_, _ string, socket syscall.RawConn) error { return control(socket, configure) }}
	conn, err := Open(h, func() (net.PacketConn, error) {
		return config.ListenPacket(context.Background(), network, address.String())
	})
	if err != nil {
		return nil, err
	}
	return conn.(*net.UDPConn), nil
}

// enlarge grows a socket buffer: past the machine's ceiling as root, up to it in a user namespace.
func enlarge(fd, forced, polite int) error {
	const size = 32 << 20
	if unix.SetsockoptInt(fd, unix.SOL_SOCKET, forced, size) == nil {
		return nil
	}
	return unix.SetsockoptInt(fd, unix.SOL_SOCKET, polite, size)
}

func newMessages(size, controlSize int) []ipv4.Message {
	messages := make([]ipv4.Message, batchSize)
	for i := range messages {
		messages[i] = ipv4.Message{Buffers: [][]byte{make([]byte, size)}, OOB: make([]byte, controlSize)}
	}
	return messages
}
