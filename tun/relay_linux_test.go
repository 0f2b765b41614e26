package tun

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"sluice/tun/internal/netdev"
)

// relay is the least that a daemon does: it beats, and writes back what it reads.
type relay struct {
	*Link
	packets, bytes, largest [2]atomic.Int64
	frozen                  atomic.Bool
	reported                atomic.Pointer[State]
	observe                 atomic.Pointer[func(Direction, []byte, Context)]
	stop                    func()
}

func startRelay(t testing.TB, link *Link) *relay {
	r := &relay{Link: link}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for d, port := range link.ports {
		if port != nil {
			port.Beat()
			running.Go(func() { r.carry(ctx, Direction(d), port) })
		}
	}
	r.reported.Store(new(State))
	running.Go(func() { link.Watch(ctx, func(s State) { r.reported.Store(&s) }) })
	r.stop = func() {
		cancel()
		running.Wait()
		if err := link.Close(); err != nil {
			t.Errorf("Close: %v", err)
		}
	}
	t.Cleanup(r.stop)
	return r
}

func (r *relay) carry(ctx context.Context, d Direction, port *Port) {
	buffer := make([]byte, MaxFrame)
	for ctx.Err() == nil {
		if r.frozen.Load() {
			time.Sleep(time.Millisecond)
			continue
		}
		port.Beat()
		var c Context
		frame := port.Read(buffer, &c)
		if frame == nil {
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(port.ReadFD), Events: unix.POLLIN}}, 10)
			continue
		}
		if observe := r.observe.Load(); observe != nil {
			(*observe)(d, frame, c)
		}
		n := len(frame)
		r.packets[d].Add(1)
		r.bytes[d].Add(int64(n))
		r.largest[d].Store(max(r.largest[d].Load(), int64(n)))
		_ = port.Write(frame, &c)
	}
}

// seen returns how many packets the relay carried in each direction during f.
func (r *relay) seen(f func()) (egress, ingress int64) {
	egress, ingress = r.packets[Egress].Load(), r.packets[Ingress].Load()
	f()
	return r.packets[Egress].Load() - egress, r.packets[Ingress].Load() - ingress
}

var both = Options{Egress: true, Ingress: true, Offload: true}

// hooks are the kernel's best way to run our programs, and the way of old kernels.
var hooks = map[string]netdev.HookFunc{"best": netdev.HookBest, "filter": netdev.HookFilter}

func eachHook(t *testing.T, test func(*testing.T, netdev.HookFunc)) {
	t.Parallel()
	for name, place := range hooks {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, place)
		})
	}
}
