package datapath

import (
	"encoding/binary"
	"errors"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// callTimeout is how long a loop may take to answer before it counts as stuck.
const callTimeout = 2 * time.Second

// ErrStuck is the error of a call that has timed out.
var ErrStuck = errors.New("the packet loop does not answer, so traffic passes unshaped")

var errStopped = errors.New("the daemon is stopping")

// calls runs functions on the thread of a loop's worker, between packets, so that the loop needs no lock.
// Callers take turns. A call that timed out still runs if the loop wakes, so it must be
// harmless then; until it has, others fail at once.
type calls struct {
	inbox *inbox
	after func() // follows each, unless it is nil

	done     chan struct{} // closed when the last call has run
	deadline time.Time
	stopped  bool
}

// call has the loop run do, and waits for it. After an error, the caller must not touch what do does.
func (c *calls) call(do func()) error {
	if err := c.wait(); err != nil {
		return err
	}
	c.post(do)
	return c.wait()
}

// post is call without the waiting. It cannot fail, and may only follow a wait that succeeded.
func (c *calls) post(do func()) {
	c.begin(func(finish func()) { do(); finish() })
}

// begin is post for a call that lasts until it calls finish, on the worker's thread.
func (c *calls) begin(do func(finish func())) {
	done := make(chan struct{})
	c.done, c.deadline = done, time.Now().Add(callTimeout)
	c.inbox.post(func() {
		do(func() {
			if c.after != nil {
				c.after()
			}
			close(done)
		})
	})
}

// wait returns nil once the loop has run all that was posted.
func (c *calls) wait() error {
	if c.stopped {
		return errStopped
	}
	if c.done == nil {
		return nil
	}
	select {
	case <-c.done:
		return nil // without the cost of a timer
	default:
	}
	select {
	case <-c.done:
	case <-time.After(time.Until(c.deadline)):
	}
	select {
	case <-c.done:
		return nil
	default:
		return ErrStuck
	}
}

// inbox holds the calls that wait for a worker: at most one for each of its loops.
type inbox struct {
	eventFD int // wakes the worker

	mu      sync.Mutex // the worker takes it only when woken for a call
	waiting []func()
}

func (b *inbox) open() (err error) {
	b.eventFD, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	return err
}

func (b *inbox) post(do func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting = append(b.waiting, do)
	_, _ = unix.Write(b.eventFD, binary.NativeEndian.AppendUint64(nil, 1)) // fails only if it is readable already
}

// serve is the worker's side. It runs one call, so that packets pass between any two.
func (b *inbox) serve() {
	b.mu.Lock()
	var do func()
	if len(b.waiting) > 0 {
		do, b.waiting[0], b.waiting = b.waiting[0], nil, b.waiting[1:]
	}
	if len(b.waiting) == 0 {
		var count [8]byte
		_, _ = unix.Read(b.eventFD, count[:]) // only to reset it
	}
	b.mu.Unlock()
	if do != nil {
		do()
	}
}
