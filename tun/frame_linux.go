package tun

import (
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"sluice/internal/packet"
	"sluice/tun/internal/bpf"
)

// Read returns the next frame, which lies within buffer, and sets its context. It returns nil if there is none.
// The frame before must have been written, dropped or queued, since the next of its flow may now stay in the kernel.
// Only one goroutine may read a device.
func (p *Port) Read(buffer []byte, c *Context) []byte {
	for {
		// Our calls never block, and telling Go's scheduler of each would cost more than the engine does.
		n, _, errno := unix.RawSyscall(unix.SYS_READ, uintptr(p.ReadFD), uintptr(unsafe.Pointer(&buffer[0])), uintptr(len(buffer)))
		if errno != 0 || n == 0 {
			return p.Unwrap(nil, c)
		}
		switch frame := p.Unwrap(buffer[:min(int(n), len(buffer))], c); {
		case frame == nil:
		case p.programs == nil && p.isOwn(frame):
			_ = p.Write(frame, c) // its sender will notice
		default:
			return frame
		}
	}
}

// Unwrap is [Port.Read] for a program that reads ReadFD itself. It returns the frame, which is the end of
// data, or nil for one that is to be skipped. Call it with nil whenever a read finds nothing.
//
// It allocates and waits only to read the path of a cgroup that is new to it.
func (p *Port) Unwrap(data []byte, c *Context) []byte {
	code := p.programs
	if *c = (Context{}); code == nil {
		return data
	}
	if data == nil {
		code.order.empty()
		return nil
	}
	var slot bpf.SteerContext
	framing := p.Framing()
	frame := code.untag(data, framing, &slot)
	if frame == nil {
		return nil
	}
	c.Flags, c.Interface, c.Port, c.Mark, c.Priority, c.UID = packet.ContextFlags(slot.Flags), slot.Ifindex, slot.Link, slot.Mark, slot.Priority, slot.Uid
	c.Ticket = packet.Ticket{Key: slot.Ticket.Key, First: slot.Ticket.First, Slot: slot.Ticket.Slot, Segments: slot.Ticket.Segments}
	c.Return = packet.Return{Target: slot.Target, Claim: slot.Claim}
	link := code.link(slot.Link)
	code.order.read(c.Ticket, packet.HasSegments(frame, framing), link)

	// The trip has lost some of what the kernel knew about offloads.
	if code.direction == Egress {
		packet.FinishInnerChecksum(frame, framing)
	} else if c.Has(packet.Verified) {
		packet.MarkCoalesced(frame, framing, int(atomic.LoadUint32(&link.Mtu)))
	}
	if c.Has(packet.Owned) && atomic.LoadUint32(&link.GatherCgroup) != 0 {
		c.Cgroup = code.cgroups.Load().Of(slot.Cgroups[:])
	}
	if atomic.LoadUint32(&link.GatherConntrack) != 0 {
		code.conntrack.Load().Describe(time.Since(code.started), frame, framing, c)
	}
	runtime.KeepAlive(p)
	return frame
}

// Write sends a frame on its way, with the context that it was read with. It changes the frame, but only until it returns.
// A frame whose interface has gone since is dropped, whatever has taken its name or index, and counts in [Port.KernelDrops].
//
// Any number of goroutines may write at once. Write does not allocate, and waits only while RPS holds hundreds of earlier frames.
func (p *Port) Write(frame []byte, c *Context) error {
	code, framing := p.programs, p.Framing()
	place := packet.TagPlace(frame, framing)
	switch {
	case place == nil:
		return unix.EINVAL
	case code == nil:
		return p.write(frame)
	case c.Return.Claim != 0 && code.order.settle(frame, framing, c):
		return nil
	}
	displaced := native.Uint16(place)
	slot := code.tag(place, c)
	err := p.write(frame)
	if native.PutUint16(place, displaced); err != nil {
		atomic.StoreUint32(&slot.Tag, 0)
	} else if c.Has(packet.Opening) {
		code.conntrack.Load().Sent(frame, framing)
	}
	runtime.KeepAlive(p)
	return err
}

func (p *Port) write(frame []byte) error {
	if _, _, errno := unix.RawSyscall(unix.SYS_WRITE, uintptr(p.writeFD), uintptr(unsafe.Pointer(&frame[0])), uintptr(len(frame))); errno != 0 {
		return errno
	}
	return nil
}
