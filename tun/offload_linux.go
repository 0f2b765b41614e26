package tun

import (
	"errors"

	"golang.org/x/sys/unix"
)

// enableOffloads lets unfinished checksums and super-packets through a queue.
func enableOffloads(fd int) error {
	var request unix.Ifreq
	if err := unix.IoctlIfreq(fd, unix.TUNGETIFF, &request); err != nil {
		return err
	}
	if request.Uint16()&unix.IFF_VNET_HDR == 0 {
		return errors.New("no virtio header") // without it offloads would corrupt traffic
	}
	const (
		tcp = unix.TUN_F_CSUM | unix.TUN_F_TSO4 | unix.TUN_F_TSO6 | unix.TUN_F_TSO_ECN
		udp = unix.TUN_F_USO4 | unix.TUN_F_USO6 // from Linux 6.2
	)
	err := unix.IoctlSetInt(fd, unix.TUNSETOFFLOAD, tcp|udp)
	if errors.Is(err, unix.EINVAL) {
		return unix.IoctlSetInt(fd, unix.TUNSETOFFLOAD, tcp)
	}
	return err
}
