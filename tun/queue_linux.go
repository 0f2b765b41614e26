package tun

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/songgao/water"
	"golang.org/x/sys/unix"

	"sluice/internal/packet"
	"sluice/tun/internal/setup"
)

// framing is what comes before the IP header in a device's packets.
type framing struct {
	ethernet bool
	virtio   bool
}

func (f framing) ofPackets() packet.Framing {
	switch {
	case f.virtio && f.ethernet:
		return packet.VirtioEthernet
	case f.virtio:
		return packet.VirtioIP
	case f.ethernet:
		return packet.Ethernet
	}
	return packet.IP
}

// openQueue creates a device in the calling thread's namespace and returns its
// only queue. The device lasts until that is closed.
func openQueue(name string, f framing) (fd int, err error) {
	// water's descriptor does not close on exec, and a child would keep it as a queue that nobody reads.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()

	// water can ask neither for the virtio header nor for a device that is new,
	// so another queue creates the device and water's inherits from it.
	creator, err := createDevice(name, f)
	if err != nil {
		return -1, err
	}
	defer func() { _ = unix.Close(creator) }()

	if fd, err = joinDevice(name, f); err != nil {
		return -1, fmt.Errorf("opening a queue of %s: %w", name, err)
	}
	if f.virtio {
		if err := enableOffloads(fd); err != nil {
			_ = unix.Close(fd)
			return -1, setup.Refuse(err, "the kernel refused offloads on %s (%v); use --offload off", name, err)
		}
	}
	return fd, nil
}

// joinDevice opens a queue with water and keeps a copy of the descriptor. The
// original is known to Go's poller, which would wake a thread for every packet.
func joinDevice(name string, f framing) (fd int, err error) {
	config := water.Config{DeviceType: water.TUN}
	if f.ethernet {
		config.DeviceType = water.TAP
	}
	config.Name, config.MultiQueue = name, true

	queue, err := water.New(config)
	if err != nil {
		return -1, err
	}
	defer func() { _ = queue.Close() }()

	raw, err := queue.ReadWriteCloser.(*os.File).SyscallConn()
	if err != nil {
		return -1, err
	}
	if closed := raw.Control(func(original uintptr) { fd, err = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) }); closed != nil {
		return -1, closed
	}
	return fd, err
}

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
