package tun

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Options says what to steer.
type Options struct {
	Egress, Ingress bool

	// Offload lets TCP and UDP super-packets of up to 64 KiB, and unfinished
	// checksums, through the ports. A virtio header then describes each packet.
	Offload bool

	// Context has each frame carry what the kernel knew about it. Pass all that is
	// read through [Port.Unwrap], and call [Port.Restore] before each write.
	// Without it a packet loses its mark and priority.
	Context bool

	// Cgroup, the folder of a cgroup v2, limits steering to the sockets that are made
	// in or below it from now on. Any number of such links can share an interface, with
	// each other and with one that has no Cgroup. It needs Linux 6.6 and CAP_SYS_ADMIN.
	Cgroup string
}

// Attach prepares to steer the packets of the interface dev, in the calling
// thread's network namespace. They begin to come when a port first beats.
// It needs CAP_NET_ADMIN and CAP_BPF.
//
// A failure leaves nothing behind, and its error is one line that says what to
// do. That matches [fs.ErrInvalid] when the arguments are wrong,
// [fs.ErrPermission] when a privilege is lacking, and [fs.ErrExist] when the
// interface or a name is in use.
func Attach(dev string, opts Options) (*Link, error) {
	if opts.Cgroup != "" {
		return attach(dev, opts, hookLast)
	}
	return attach(dev, opts, hookBest)
}

func attach(dev string, opts Options, place hookFunc) (*Link, error) {
	l := newLink()
	a := &attachment{place: place, cgroup: opts.Cgroup}
	if err := a.setUp(l, dev, opts); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// attachment steers whichever interface bears a name.
type attachment struct {
	ns        *namespace
	place     hookFunc
	name      string
	cgroup    string // "" for all of its traffic
	ethernet  bool
	redirects []*redirect
}

func (a *attachment) setUp(l *Link, dev string, opts Options) (err error) {
	if !opts.Egress && !opts.Ingress {
		return refuse(fs.ErrInvalid, "no direction to steer; choose egress, ingress or both")
	}
	if a.ns, err = openNamespace(ownNamespace, l.changed, &l.undo); err != nil {
		return err
	}
	link, err := a.find(dev)
	if err != nil {
		return err
	}
	a.name = link.Attrs().Name // dev may be an alternative name
	if a.ethernet, err = carriesEthernet(link); err != nil {
		return err
	}
	if err := checkNetAdmin(); err != nil {
		return err
	}

	wanted := [...]bool{Egress: opts.Egress, Ingress: opts.Ingress}
	for d := Egress; d <= Ingress; d++ {
		if wanted[d] {
			if l.ports[d], err = a.addRedirect(l, d, opts); err != nil {
				return err
			}
		}
	}
	if a.cgroup == "" {
		if err := a.claim(link, wanted); err != nil {
			return err
		}
	}
	if err := a.repairRedirects(link); err != nil {
		return err
	}
	l.repair, l.warnings = a.repair, a.warnings
	l.look()
	return nil
}

// claim makes us the interface's only daemon. Our devices' names are the lock. Looking
// for the other direction's only once ours exist means that two cannot both miss each other.
func (a *attachment) claim(link netlink.Link, wanted [2]bool) error {
	for d := Egress; d <= Ingress; d++ {
		if !wanted[d] {
			if err := a.checkFree(deviceName(a.name, d)); err != nil {
				return err
			}
		}
	}
	return sweepFilters(a.ns, link, filterParents[:]...)
}

func (a *attachment) find(dev string) (netlink.Link, error) {
	link, err := a.ns.LinkByName(dev)
	// A name that no link could have is refused with EINVAL or ERANGE.
	if isGone(err) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ERANGE) {
		return nil, refuse(fs.ErrInvalid, "no such interface %q; `ip link` lists the ones there are", dev)
	}
	if err != nil {
		return nil, fmt.Errorf("looking for %q: %w", dev, err)
	}
	return link, nil
}

func (a *attachment) addRedirect(l *Link, d Direction, opts Options) (_ *Port, err error) {
	name := deviceName(a.name, d)
	if a.cgroup != "" {
		if name, err = gatedDeviceName(a.cgroup, d); err != nil {
			return nil, err
		}
	}
	r, err := openRedirect(a, d, name, framing{ethernet: a.ethernet, virtio: opts.Offload}, opts.Context, &l.undo)
	if errors.Is(err, errNameTaken) {
		return nil, cmp.Or(a.checkFree(name), err)
	}
	if err != nil {
		return nil, err
	}
	a.redirects = append(a.redirects, r)
	fd := r.device.fd
	return &Port{ReadFD: fd, WriteFD: fd, Ethernet: a.ethernet, Virtio: opts.Offload, link: l, source: r.device, programs: r.programs}, nil
}

// deviceName names our device for one direction of dev: sle-eth0 or sli-eth0.
func deviceName(dev string, d Direction) string {
	prefix := "sl" + d.String()[:1] + "-"
	if len(prefix)+len(dev) < unix.IFNAMSIZ {
		return prefix + dev
	}
	return fmt.Sprintf("%s%s%08x", prefix, dev[:3], crc32.ChecksumIEEE([]byte(dev)))
}

func (a *attachment) checkFree(name string) error {
	link, err := a.ns.LinkByName(name)
	if isGone(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("looking for %s: %w", name, err)
	}
	if device, ok := link.(*netlink.Tuntap); ok && device.NonPersist {
		return refuse(fs.ErrExist, "another sluice is already running on %s; change it with `sluice set`, or stop it first", a.name)
	}
	return refuse(fs.ErrExist, "the name %s, which is needed to shape %s, is taken; rename or delete that interface", name, a.name)
}

func (a *attachment) repair() (mtu int, err error) {
	link, err := a.current()
	if err != nil {
		_ = a.repairRedirects(nil) // the interface's trouble is the one to report
		return 0, err
	}
	if err = a.repairRedirects(link); err == nil && !isUp(link) {
		err = fmt.Errorf("%s is down", a.name)
	}
	return link.Attrs().MTU, err
}

// current returns the interface that now bears the name, if our devices suit it.
func (a *attachment) current() (netlink.Link, error) {
	link, err := a.ns.LinkByName(a.name)
	if isGone(err) {
		return nil, fmt.Errorf("%s is gone; shaping resumes when it returns", a.name)
	}
	if err != nil {
		return nil, fmt.Errorf("looking at %s: %w", a.name, err)
	}
	ethernet, err := carriesEthernet(link)
	if err == nil && ethernet != a.ethernet {
		err = fmt.Errorf("%s came back as another kind of link; restart sluice", a.name)
	}
	return link, err
}

func (a *attachment) repairRedirects(link netlink.Link) (first error) {
	for _, r := range a.redirects {
		first = cmp.Or(first, r.repair(link))
	}
	return first
}
