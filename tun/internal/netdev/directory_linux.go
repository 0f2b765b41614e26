package netdev

import (
	"net"
	"strings"
	"sync"

	"github.com/vishvananda/netlink"
)

// Directory keeps the names of a namespace's interfaces, and queries only those that have been announced.
// It leaves out loopback and the devices of any Sluice.
type Directory struct {
	mu    sync.Mutex
	stale map[int]bool // by index; nil while nobody follows the directory
}

// Start begins to note announcements, and has the next Update list every interface.
func (d *Directory) Start() { d.swap(map[int]bool{EveryLink: true}) }

// Stop ends what Start began.
func (d *Directory) Stop() { d.swap(nil) }

// Announce notes that an interface has changed, and reports whether an Update is due.
func (d *Directory) Announce(index int) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.stale != nil {
		d.stale[index] = true
	}
	return d.stale != nil
}

func (d *Directory) swap(next map[int]bool) (stale map[int]bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	stale, d.stale = d.stale, next
	return stale
}

// Update brings names, which are by index, up to date with the announcements so far.
func (d *Directory) Update(ns *Namespace, names map[int]string) (err error) {
	stale := d.swap(map[int]bool{})
	var links []netlink.Link
	if stale[EveryLink] {
		clear(names)
		clear(stale)
		links, err = ns.Links()
	}
	for index := range stale {
		delete(names, index)
		if link, failure := ns.LinkByIndex(index); failure == nil {
			links = append(links, link)
		} else if !IsGone(failure) {
			err = failure
		}
	}
	for _, link := range links {
		if isForeign(link) {
			names[link.Attrs().Index] = link.Attrs().Name
		}
	}
	return err
}

func isForeign(link netlink.Link) bool {
	attrs := link.Attrs()
	if attrs.Flags&net.FlagLoopback != 0 || ourNames.MatchString(attrs.Name) || strings.HasPrefix(attrs.Alias, AliasPrefix) {
		return false
	}
	// A test interface can have any name, and has its alias for certain only once it is up.
	device, ok := link.(*netlink.Tuntap)
	return !ok || !device.NonPersist || IsUp(link)
}
