package tun

import (
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/sys/unix"

	"sluice/tun/internal/setup"
)

const driverPath = "/dev/net/tun"

// errNameTaken is openQueue's error when a link of that name exists.
var errNameTaken = errors.New("an interface of that name exists")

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
		return -1, setup.Refuse(err, "not permitted to create %s; run as root (sudo), or grant CAP_NET_ADMIN in its network namespace", name)
	}
	return -1, fmt.Errorf("creating %s: %w", name, err)
}

func explainDriver(err error) error {
	switch {
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENODEV), errors.Is(err, unix.ENXIO):
		return setup.Refuse(err, "%s is missing; run `modprobe tun`, or give the container that device", driverPath)
	case errors.Is(err, fs.ErrPermission):
		return setup.Refuse(err, "not permitted to open %s; run as root (sudo), or allow the service or container that device", driverPath)
	}
	return fmt.Errorf("opening %s: %w", driverPath, err)
}
