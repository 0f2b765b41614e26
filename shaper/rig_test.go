package shaper

import (
	"encoding/binary"
	"flag"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"sluice/internal/packet"
	"sluice/policy"
)

// The properties are checked on the same cases each time, unless -rapid.seed says otherwise.
var _ = flag.Set("rapid.seed", "1")

// fataler is a test, a benchmark or a property check.
type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

// egress resolves the keys of an inline [egress] table.
func egress(t fataler, keys string, args ...any) *policy.Policy {
	t.Helper()
	config, err := policy.Parse("test", []byte("egress = {"+fmt.Sprintf(keys, args...)+"}"))
	if err != nil {
		t.Fatalf("%v", err)
	}
	p, err := config.Resolve(policy.Egress, 1500)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return p
}

// spec describes a UDP packet over IPv4, or over IPv6 for a host number above 255.
type spec struct {
	length   int // of each segment
	segments int // more than one makes a super-packet
	last     int // the length of its last segment, if shorter
	host     uint32
	port     uint16
	class    uint8 // DSCP and ECN
}

func (s spec) frame() []byte {
	be, ipBytes := binary.BigEndian, 20
	if s.host > 255 {
		ipBytes = 40
	}
	headers, length := ipBytes+8, s.length
	if s.segments > 1 {
		length = (s.segments-1)*(s.length-headers) + s.lastLength()
	}
	frame := make([]byte, packet.VirtioBytes+length)
	ip := frame[packet.VirtioBytes:]
	if ipBytes == 20 {
		copy(ip, []byte{0x45, s.class, 0, 0, 0, 0, 0, 0, 64, packet.ProtoUDP, 0, 0, 192, 0, 2, byte(s.host), 198, 51, 100, 1})
		be.PutUint16(ip[2:], uint16(length))
	} else {
		be.PutUint16(ip, 6<<12|uint16(s.class)<<4)
		be.PutUint16(ip[4:], uint16(length-ipBytes))
		ip[6] = packet.ProtoUDP
		copy(ip[8:], hostAddress(s.host).AsSlice())
	}
	be.PutUint16(ip[ipBytes+2:], s.port)
	if s.segments > 1 {
		const udpSegmentation = 5
		frame[1] = udpSegmentation
		binary.NativeEndian.PutUint16(frame[4:], uint16(s.length-headers))
	}
	return frame
}

func (s spec) lastLength() int {
	if s.last != 0 {
		return s.last
	}
	return s.length
}

func hostAddress(host uint32) netip.Addr {
	address := [16]byte{0x20, 0x01, 0x0d, 0xb8}
	binary.BigEndian.PutUint32(address[12:], host)
	return netip.AddrFrom16(address)
}

// fate is what became of one segment.
type fate struct {
	id                 uint64
	arrival, departure time.Duration
	cost               int
	class              string
	colour             policy.Colour
	verdict            Verdict
	reason             Reason
	congested          bool
	dscp               policy.DSCP
	port               uint16
	src                netip.Addr
	linkDelay          time.Duration
}

// rig drives a shaper in virtual time, as a replay does.
type rig struct {
	*Shaper
	t       fataler
	time    time.Duration
	offered uint64
	fates   []fate // in order of departure
}

func newRig(t fataler, keys string, args ...any) *rig {
	t.Helper()
	return &rig{Shaper: New(egress(t, keys, args...), Options{}), t: t}
}

func (r *rig) offer(at time.Duration, s spec) { r.offerFrame(at, s.frame()) }

func (r *rig) offerFrame(at time.Duration, frame []byte) {
	r.runUntil(at)
	p := r.NewPacket(len(frame))
	copy(p.Data, frame)
	p.Framing, p.ID = VirtioIP, r.offered
	r.offered++
	r.Offer(at, p)
}

// runUntil calls Next at each time that it asks for.
func (r *rig) runUntil(end time.Duration) {
	for {
		p, wake := r.Next(r.time)
		switch {
		case p != nil:
			r.record(p)
		case wake <= end && wake != Never:
			r.time = wake
		default:
			if end != Never {
				r.time = max(r.time, end)
			}
			return
		}
	}
}

func (r *rig) record(p *Packet) {
	var h packet.Header
	h.Parse(p.Data, p.Framing, 0)
	count, full, last := h.Segments()
	total := 0
	for i := range count {
		if i == count-1 {
			full = last
		}
		cost := r.overhead.Cost(full)
		total += cost
		r.fates = append(r.fates, fate{
			p.ID, p.Arrival, p.Departure, cost, r.policy.Classes[p.class].Name, p.Colour, p.Verdict, p.Reason,
			p.Congested, policy.DSCP(h.DSCP), h.DstPort, h.Src(p.Data), p.LinkDelay,
		})
	}
	if count != p.Segments || total != p.Cost {
		r.t.Fatalf("%d segments that cost %d were charged as %d that cost %d", count, total, p.Segments, p.Cost)
	}
	r.Release(p)
}

// finish runs until nothing waits, checks that nothing was lost, and returns the fates in order of arrival.
func (r *rig) finish() []fate {
	r.t.Helper()
	r.checkConservation()
	r.runUntil(Never)
	r.checkConservation()
	if total := r.Stats(r.time)[0]; total.In.Packets != int64(len(r.fates)) || r.held.bytes != 0 || r.held.count != 0 || r.inFlightMemory != 0 || total.Queued.Packets != 0 {
		r.t.Fatalf("%d packets came back, but the shaper says %+v and holds %d bytes", len(r.fates), total, r.held.bytes)
	}
	fates := slices.Clone(r.fates)
	slices.SortStableFunc(fates, func(a, b fate) int { return int(a.id) - int(b.id) })
	return fates
}

func (r *rig) checkConservation() {
	r.t.Helper()
	if s := r.Stats(r.time)[0]; s.In != s.Sent.Plus(s.Marked).Plus(s.Dropped).Plus(s.Bypassed).Plus(s.Queued) {
		r.t.Fatalf("in is not out + dropped + queued: %+v", s)
	}
}

// source is a stream of equal packets.
type source struct {
	spec
	mbit float64
}

// load offers the streams together for a time.
func (r *rig) load(duration time.Duration, sources ...source) {
	next, end := make([]time.Duration, len(sources)), r.time+duration
	for i := range next {
		next[i] = r.time
	}
	for at := slices.Min(next); at < end; at = slices.Min(next) {
		i := slices.Index(next, at)
		r.offer(at, sources[i].spec)
		next[i] += time.Duration(float64(sources[i].length*max(sources[i].segments, 1)) * 8e3 / sources[i].mbit)
	}
	r.runUntil(end)
}

// mbit returns the rate at which the chosen packets have left since a time.
func (r *rig) mbit(since time.Duration, chosen func(fate) bool) float64 {
	bytes := 0
	for _, f := range r.fates {
		if f.verdict != Dropped && f.departure >= since && chosen(f) {
			bytes += f.cost
		}
	}
	return float64(bytes) * 8e3 / float64(r.time-since)
}

func onPort(port uint16) func(fate) bool { return func(f fate) bool { return f.port == port } }

func anyPacket(fate) bool { return true }

func within(t fataler, what string, got, want, share float64) {
	t.Helper()
	if got < want*(1-share) || got > want*(1+share) {
		t.Fatalf("%s is %.4g, want %.4g within %v%%", what, got, want, 100*share)
	}
}
