package instance

import (
	"encoding/binary"
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// callTimeout is how long a loop may take to answer before it counts as stuck.
const callTimeout = 2 * time.Second

var (
	errStuck   = errors.New("the packet loop does not answer, so traffic passes unshaped")
	errStopped = errors.New("the daemon is stopping")
)

// calls runs functions on a loop's thread, between packets, so that the loop needs no lock.
// Callers take turns. A call that timed out still runs if the loop wakes, so it must be
// harmless then; until it has, others fail at once.
type calls struct {
	eventFD int // wakes the loop
	next    chan func()

	// The callers' side.
	done     chan struct{} // closed when the last call has run
	deadline time.Time
	stopped  bool
}

func (c *calls) open() (err error) {
	c.next = make(chan func(), 1)
	c.eventFD, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	return err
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
	done := make(chan struct{})
	c.done, c.deadline = done, time.Now().Add(callTimeout)
	c.next <- func() { do(); close(done) }
	_, _ = unix.Write(c.eventFD, binary.NativeEndian.AppendUint64(nil, 1)) // fails only if it is readable already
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
	case <-time.After(time.Until(c.deadline)):
	}
	select {
	case <-c.done:
		return nil
	default:
		return errStuck
	}
}

// refuseMore follows the call that ends the loop. One that is stuck keeps its descriptor.
func (c *calls) refuseMore() {
	if c.wait() == nil {
		_ = unix.Close(c.eventFD) // it holds no data
	}
	c.stopped = true
}

// serve is the loop's side.
func (c *calls) serve() {
	var count [8]byte
	_, _ = unix.Read(c.eventFD, count[:]) // only to reset it
	select {
	case do := <-c.next:
		do()
	default:
	}
}
