package tun

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/songgao/water"
	"golang.org/x/sys/unix"
)

const driverPath = "/dev/net/tun"

// framing is what comes before the IP header in a device's packets.
type framing struct {
	ethernet bool
	virtio   bool
}

// errNameTaken is openQueue's error when a link of that name exists.
var errNameTaken = errors.New("an interface of that name exists")

// openQueue creates a device in the calling thread's namespace and returns its
// only queue. The device lasts until that is closed.
func openQueue(name string, f framing) (fd int, err error) {
	// water's descriptor does not close on exec, and a child would keep it as a queue that nobody reads.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()

	// water can ask neither for the virtio header nor for a device that is new,
	// so another queue creates the device and water's inherits from it.
	founder, err := createDevice(name, f)
	if err != nil {
		return -1, err
	}
	defer func() { _ = unix.Close(founder) }()

	if fd, err = joinDevice(name, f); err != nil {
		return -1, fmt.Errorf("opening a queue of %s: %w", name, err)
	}
	if f.virtio {
		if err := enableOffloads(fd); err != nil {
			_ = unix.Close(fd)
			return -1, refuse(err, "the kernel refused offloads on %s (%v); use --offload off", name, err)
		}
	}
	return fd, nil
}

func openDriver() (fd int, err error) {
	if fd, err = unix.Open(driverPath, unix.O_RDWR|unix.O_CLOEXEC, 0); err != nil {
		return -1, explainDriver(err)
	}
	return fd, nil
}

func createDevice(name string, f framing) (fd int, err error) {
	request, err := unix.NewIfreq(name)
	if err != nil {
		return -1, err
	}
	flags := uint16(unix.IFF_NO_PI | unix.IFF_MULTI_QUEUE | unix.IFF_TUN_EXCL)
	if f.ethernet {
		flags |= unix.IFF_TAP
	} else {
		flags |= unix.IFF_TUN
	}
	if f.virtio {
		flags |= unix.IFF_VNET_HDR
	}
	request.SetUint16(flags)

	if fd, err = openDriver(); err != nil {
		return -1, err
	}
	if err = unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err == nil {
		return fd, nil
	}
	_ = unix.Close(fd)
	switch {
	case errors.Is(err, unix.EBUSY):
		err = errNameTaken
	case errors.Is(err, unix.EPERM):
		return -1, refuse(err, "not permitted to create %s; run as root (sudo), or grant CAP_NET_ADMIN in its network namespace", name)
	}
	return -1, fmt.Errorf("creating %s: %w", name, err)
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
