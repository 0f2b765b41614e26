package tun

import (
	"sync/atomic"
	"time"

	"sluice/internal/packet"
	"sluice/tun/internal/steer"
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
	ReadFD int // packets come from here

	// ID tells apart the ports of a [Group] that have the same descriptors. It is the Port of each frame's [Context].
	ID uint16

	writeFD      int
	framing      packet.Framing
	link         *Link
	source       *device
	programs     *steer.Programs // nil for a pair
	entry        *steer.Link     // likewise
	earlierDrops uint64          // of a device that was there before the port

	exemptsConnections atomic.Bool
}

// Framing says what comes before the IP header in the port's frames, as package shaper names it.
// With offloads that includes a 10-byte virtio header, and there may be super-packets.
func (p *Port) Framing() packet.Framing { return p.framing }

// Beat tells the kernel that the reader is alive. Call it from the loop that
// reads, at least every 200 ms. Nothing is steered before the first beat, or
// later than 600 ms after the last. It makes no system call and takes no lock.
func (p *Port) Beat() {
	if p.programs != nil {
		p.entry.Beat()
	}
}

// Leave steers from now on only the packets that must follow an earlier one of their flow. So
// a reader that holds none can empty the device and pause the link, and no packet overtakes another.
func (p *Port) Leave() {
	if p.programs != nil {
		p.entry.Leave()
	}
}

// KernelDrops returns how many packets the kernel has dropped because the reader
// fell behind, or because their interface had gone. It never decreases. It asks the kernel and may wait for
// Watch, so keep it out of the packet loop.
func (p *Port) KernelDrops() uint64 {
	p.refreshDrops()
	drops := p.source.drops.Load() - p.earlierDrops
	if p.programs != nil {
		drops += p.entry.DroppedPackets()
	}
	return drops
}

// refreshDrops reads the device's counter. Where links share devices, one reading serves them
// all for a second and no link waits for another's set-up. A shared device drops only under many floods at once.
func (p *Port) refreshDrops() {
	l := p.link
	shared := l.group != nil && l.group.size() > 1
	if !shared {
		l.mu.Lock()
	} else if !l.mu.TryLock() {
		return
	}
	defer l.mu.Unlock()
	if !l.closed && (!shared || time.Since(p.source.lookedAt) > time.Second) {
		_, _ = p.source.look() // when the kernel does not answer, the last count stands
	}
}

// Tables keep a port's exempt and conforming packets in the kernel. They are for Sluice's own daemon, and may change.
type Tables = steer.Tables

// Exemptions are the exempt rules that [Tables] have loaded.
type Exemptions = steer.Exemptions

// Tables returns the port's tables. A pair's are nil, and load nothing.
func (p *Port) Tables() *Tables {
	if p.entry == nil {
		return nil
	}
	return &p.entry.Tables
}
