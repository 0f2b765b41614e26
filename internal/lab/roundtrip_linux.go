package lab

import (
	"time"

	"golang.org/x/sys/unix"
)

// RoundTrip is the sender's smoothed round-trip time. Unlike a ping, it includes the stream's own queue.
func (s *Stream) RoundTrip() (roundTrip time.Duration, err error) {
	socket, err := s.sender.SyscallConn()
	if err != nil {
		return 0, err
	}
	err = control(socket, func(fd int) error {
		info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		roundTrip = time.Duration(info.Rtt) * time.Microsecond
		return err
	})
	return roundTrip, err
}
