package daemon

import (
	"context"
	"fmt"
	"slices"
	"time"

	"sluice/internal/daemon/control"
	"sluice/internal/packet"
	"sluice/internal/settings"
	"sluice/policy"
	"sluice/shaper"
)

const (
	maxTaps       = 2 // for each direction
	chunkBytes    = 256 << 10
	chunksPerTap  = 24
	chunkPatience = 20 * time.Millisecond // before one that is not full goes to the reader
)

// tap copies arriving frames for one capture. It fills chunks that go round
// between the loop and the reader; when the reader has them all, frames are missed.
type tap struct {
	className string
	wanted    []bool // by class; nil for every packet
	started   time.Time
	framing   packet.Framing

	chunk       []byte
	draftBytes  int // of the record after the chunk's end, or 0 if there was no room
	flushAt     time.Duration
	missed      uint64
	missedTold  uint64
	full, empty chan []byte
}

func newTap(className string) *tap {
	t := &tap{className: className, full: make(chan []byte, chunksPerTap), empty: make(chan []byte, chunksPerTap)}
	for range chunksPerTap {
		t.empty <- make([]byte, 0, chunkBytes)
	}
	return t
}

// follow finds the tap's class, and those below it, in a policy.
func (t *tap) follow(p *policy.Policy) {
	if t.className == "" {
		return
	}
	t.wanted = make([]bool, len(p.Classes))
	for i := range p.Classes {
		class := &p.Classes[i]
		// The root shares the name "default" with one of its children.
		named := class.Name == t.className && (i > 0 || class.Leaf) || class.Path == "/"+t.className
		t.wanted[i] = named || class.Parent >= 0 && t.wanted[class.Parent]
	}
}

// draft writes a record just past the end of the chunk.
func (t *tap) draft(now time.Duration, frame []byte) {
	needed := control.RecordHeaderBytes + len(frame)
	if len(t.chunk)+needed > cap(t.chunk) {
		t.flush(now)
	}
	if t.draftBytes = 0; t.chunk != nil {
		record := control.Record{Time: t.started.Add(now), Missed: t.missed, Framing: t.framing, Frame: frame}
		t.draftBytes = len(record.AppendTo(t.chunk)) - len(t.chunk)
	}
}

func (t *tap) keepIfWanted(p *shaper.Packet) {
	switch {
	case t.wanted != nil && (p.Verdict == shaper.Bypassed || !t.wanted[p.Class]):
	case t.draftBytes == 0:
		t.missed++
	default:
		t.chunk, t.missedTold = t.chunk[:len(t.chunk)+t.draftBytes], t.missed
	}
}

// flushIfOld returns when to call it again.
func (t *tap) flushIfOld(now time.Duration) time.Duration {
	if now >= t.flushAt {
		if t.missed != t.missedTold && t.chunk != nil && len(t.chunk) == 0 {
			t.chunk, t.missedTold = control.Record{Missed: t.missed}.AppendTo(t.chunk), t.missed
		}
		t.flush(now)
	}
	return t.flushAt
}

func (t *tap) flush(now time.Duration) {
	t.flushAt = now + chunkPatience
	if len(t.chunk) > 0 {
		t.full <- t.chunk // has room for every chunk
		t.chunk = nil
	}
	if t.chunk == nil {
		select {
		case t.chunk = <-t.empty:
		default:
		}
	}
}

func (t *tap) end() {
	t.flush(0)
	close(t.full)
}

// Capture streams what enters the shaper.
func (d *daemon) Capture(ctx context.Context, request control.CaptureRequest, send func([]byte) error) error {
	lane, t, err := d.addTap(request)
	if err != nil {
		return err
	}
	defer lane.loop.mailbox.post(func(l *loop) { //nolint:errcheck // a loop that has stopped has no taps
		l.taps = slices.DeleteFunc(l.taps, func(other *tap) bool { return other == t })
		l.chooseShortcut()
	})
	for err = send(control.Record{Framing: t.framing}.AppendTo(nil)); err == nil; {
		select {
		case chunk, open := <-t.full:
			if !open {
				return nil
			}
			err = send(chunk)
			t.empty <- chunk[:0]
		case <-ctx.Done():
			return nil
		}
	}
	return err
}

func (d *daemon) addTap(request control.CaptureRequest) (*lane, *tap, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	named, err := settings.ParseDirections(request.Direction)
	index := 0
	if named != nil {
		index = slices.Index(d.settings.Directions, named[0])
	}
	if err != nil || index < 0 || len(named) > 1 {
		return nil, nil, control.Refusal{Err: fmt.Errorf("cannot record %q; name one of the directions being shaped: %v", request.Direction, d.settings.Directions)}
	}
	lane, t := d.lanes[index], newTap(request.Class)
	if t.follow(lane.policy); t.wanted != nil && !slices.Contains(t.wanted, true) {
		return nil, nil, control.Refusal{Err: fmt.Errorf("%v has no class %q; \"sluice status\" lists them", lane.policy.Direction, request.Class)}
	}
	added := false
	err = d.post(lane, func(l *loop) {
		if added = len(l.taps) < maxTaps; added {
			t.started, t.framing, l.taps = l.started, l.framing, append(l.taps, t)
			l.chooseShortcut()
		}
	})
	if err == nil && !added {
		err = fmt.Errorf("%d captures of %v are running already; end one first", maxTaps, lane.policy.Direction)
	}
	return lane, t, err
}
