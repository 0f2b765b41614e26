package tun

import (
	"sync/atomic"
	"time"
)

// MaxFrame is a buffer size, in bytes, that holds anything a port delivers:
// 64 KiB of packet and the headers before it. A shorter read cuts the packet silently.
const MaxFrame = 64<<10 + 128

// Port is one direction of a link. [Port.Read] gives one packet and [Port.Write] takes one.
//
// The descriptor belongs to the link. It is non-blocking, closes on exec and
// is unknown to Go's poller, so wait for it with poll(2). While Watch repairs a
// device that someone deleted or set down, poll reports an error and calls fail
// with EBADFD, EFAULT, EIO or ENOTCONN: wait a few milliseconds and go on.
type Port struct {
	ReadFD   int  // packets come from here
	Ethernet bool // packets have an Ethernet header; otherwise they are bare IP
	Virtio   bool // a 10-byte virtio header comes first, and there may be super-packets

	// ID tells apart the ports of a [Group] that have the same descriptors. It is the Port of each frame's [Context].
	ID uint16

	writeFD      int
	link         *Link
	source       *device
	programs     *programs // nil for a pair
	entry        *linkEntry
	earlierDrops uint64 // of a device that was there before the port

	exemptsConnections atomic.Bool
}

// Beat tells the kernel that the reader is alive. Call it from the loop that
// reads, at least every 200 ms. Nothing is steered before the first beat, or
// later than 600 ms after the last. It makes no system call and takes no lock.
func (p *Port) Beat() {
	if p.programs != nil {
		p.programs.beat()
		p.entry.move(linkNew, linkSteered)
	}
}

// Leave steers from now on only the packets that must follow an earlier one of their flow. So
// a reader that holds none can empty the device and pause the link, and no packet overtakes another.
func (p *Port) Leave() {
	if p.programs != nil {
		p.entry.move(linkSteered, linkLeaving)
	}
}

// KernelDrops returns how many packets the kernel has dropped because the reader
// fell behind, or because their interface had gone. It never decreases. It asks the kernel and may wait for
// Watch, so keep it out of the packet loop.
func (p *Port) KernelDrops() uint64 {
	if p.programs != nil && p.programs.many {
		p.lookIfStale()
	} else {
		p.link.mu.Lock()
		p.look()
		p.link.mu.Unlock()
	}
	drops := p.source.drops.Load() - p.earlierDrops
	if p.programs != nil {
		drops += p.entry.droppedPackets()
	}
	return drops
}

func (p *Port) look() {
	if !p.link.closed {
		_, _ = p.source.look() // when the kernel does not answer, the last count stands
	}
}

// lookIfStale lets one question serve all of a group's links. Their device drops only under many floods at once.
func (p *Port) lookIfStale() {
	if p.link.mu.TryLock() {
		defer p.link.mu.Unlock()
		if time.Since(p.source.lookedAt) > time.Second {
			p.look()
		}
	}
}
