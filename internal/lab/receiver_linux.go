package lab

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"
)

// A Datagram is the record of one that arrived.
type Datagram struct {
	Sequence      int // from 0 in each run
	Length        int // of the IP packet
	Sent, Arrived time.Time
	DSCP          uint8
}

// Delay is how long the datagram took. Arrival is stamped by the kernel, so a slow reader does not add to it.
func (d Datagram) Delay() time.Duration { return d.Arrived.Sub(d.Sent) }

// A Receiver records the datagrams that UDP.Send sends to it.
type Receiver struct {
	Address netip.AddrPort

	conn      *net.UDPConn
	ended     chan struct{}
	mu        sync.Mutex
	datagrams []Datagram
}

// Receive starts a receiver on one of the host's addresses. Port 0 picks a free one.
func (h *Host) Receive(address netip.Addr, port uint16) (*Receiver, error) {
	conn, err := h.listenUDP(netip.AddrPortFrom(address, port), func(fd int) error {
		level, trafficClass := unix.IPPROTO_IPV6, unix.IPV6_RECVTCLASS
		if address.Is4() {
			level, trafficClass = unix.IPPROTO_IP, unix.IP_RECVTOS
		}
		return errors.Join(
			unix.SetsockoptInt(fd, level, trafficClass, 1),
			unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS_NEW, 1),
			enlarge(fd, unix.SO_RCVBUFFORCE, unix.SO_RCVBUF))
	})
	if err != nil {
		return nil, err
	}
	r := &Receiver{Address: conn.LocalAddr().(*net.UDPAddr).AddrPort(), conn: conn, ended: make(chan struct{})}
	go r.record()
	h.lab.onClose(r.Close)
	return r, nil
}

// Sink opens a UDP port that discards what it gets at almost no cost, and answers nothing.
func (h *Host) Sink(address netip.Addr) (netip.AddrPort, error) {
	conn, err := h.listenUDP(netip.AddrPortFrom(address, 0), func(fd int) error {
		return unix.SetsockoptInt(fd, unix.IPPROTO_UDP, unix.UDP_GRO, 1) // Super-packets need not be cut to be ignored.
	})
	if err != nil {
		return netip.AddrPort{}, err
	}
	h.lab.onClose(func() { _ = conn.Close() })
	return conn.LocalAddr().(*net.UDPAddr).AddrPort(), nil
}

func (r *Receiver) record() {
	defer close(r.ended)
	batcher, messages := ipv4.NewPacketConn(r.conn), newMessages(stampSize, 128)
	for {
		n, err := batcher.ReadBatch(messages, unix.MSG_TRUNC) // Copy only the stamp, but learn the whole length.
		if err != nil {
			return
		}
		r.mu.Lock()
		for _, message := range messages[:n] {
			r.datagrams = append(r.datagrams, r.decode(message))
		}
		r.mu.Unlock()
	}
}

func (r *Receiver) decode(message ipv4.Message) Datagram {
	stamp := message.Buffers[0]
	d := Datagram{
		Sequence: int(binary.BigEndian.Uint64(stamp)),
		Sent:     time.Unix(0, int64(binary.BigEndian.Uint64(stamp[8:]))),
		Length:   message.N + udpHeaders(r.Address.Addr()),
	}
	for rest := message.OOB[:message.NN]; len(rest) > 0; {
		header, data, remainder, err := unix.ParseOneSocketControlMessage(rest)
		if err != nil {
			break
		}
		switch header.Level {
		case unix.SOL_SOCKET:
			d.Arrived = kernelTime(data)
		case unix.IPPROTO_IP:
			d.DSCP = data[0] >> 2
		case unix.IPPROTO_IPV6:
			d.DSCP = uint8(binary.NativeEndian.Uint32(data) >> 2)
		}
		rest = remainder
	}
	return d
}

// Count is how many datagrams have arrived.
func (r *Receiver) Count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.datagrams)
}

// Datagrams returns what has arrived so far, in order of arrival.
func (r *Receiver) Datagrams() []Datagram {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.datagrams)
}

// Drain waits until nothing has arrived for the given time, and returns all that did.
func (r *Receiver) Drain(quiet time.Duration) []Datagram {
	for seen := -1; seen != r.Count(); time.Sleep(quiet) {
		seen = r.Count()
	}
	return r.Datagrams()
}

// Close stops the receiver. Its record can still be read.
func (r *Receiver) Close() {
	_ = r.conn.Close()
	<-r.ended
}
