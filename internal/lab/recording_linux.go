package lab

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// A Recording holds the packets that arrive on a link. They wait in the kernel until they are read, so it
// takes no CPU, outlives the link, and has room for some 20,000.
type Recording struct{ fd int }

// Record starts a recording, which lasts until the lab closes.
func (h *Host) Record(dev string) (Recording, error) {
	fd, err := h.packetSocket(dev, unix.SOCK_DGRAM, unix.ETH_P_ALL)
	if err != nil {
		return Recording{}, err
	}
	h.lab.onClose(func() { _ = unix.Close(fd) })
	return Recording{fd}, errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 1),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS_NEW, 1),
		enlarge(fd, unix.SO_RCVBUFFORCE, unix.SO_RCVBUF))
}

// Read reports each packet that has arrived, without its link header and with the kernel's timestamp.
// The bytes are valid only during the call.
func (r Recording) Read(report func(packet []byte, arrived time.Time)) error {
	packet, stamp := make([]byte, 1<<16), make([]byte, 64)
	for {
		length, _, _, _, err := unix.Recvmsg(r.fd, packet, stamp, unix.MSG_DONTWAIT)
		switch {
		case err == nil:
			report(packet[:length], kernelTime(stamp[unix.CmsgLen(0):]))
		case errors.Is(err, unix.EAGAIN):
			return overrun(r.fd)
		case !errors.Is(err, unix.ENETDOWN): // A link that has gone says so once.
			return err
		}
	}
}

func overrun(fd int) error {
	stats, err := unix.GetsockoptTpacketStats(fd, unix.SOL_PACKET, unix.PACKET_STATISTICS)
	if err == nil && stats.Drops > 0 {
		err = fmt.Errorf("%w: it missed %d packets", ErrTapOverrun, stats.Drops)
	}
	return err
}
