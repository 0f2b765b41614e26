package daemon

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// loopPatience is how long a loop may take to answer before it counts as stuck.
const loopPatience = 2 * time.Second

var (
	errLoopStuck   = errors.New("the packet loop does not answer, so traffic passes unshaped")
	errLoopStopped = errors.New("the daemon is stopping")
)

// mailbox runs functions on a loop's thread, between packets, so that the loop needs no lock.
type mailbox struct {
	bell   int           // an eventfd that wakes the loop
	turn   chan struct{} // held by the one who is posting
	letter chan func(*loop)
	closed chan struct{}
}

func (m *mailbox) open() (err error) {
	m.turn, m.letter, m.closed = make(chan struct{}, 1), make(chan func(*loop), 1), make(chan struct{})
	m.bell, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	return err
}

// post has the loop run do, and waits for it. After an error, do has not run and never will.
func (m *mailbox) post(do func(*loop)) error {
	impatient := time.After(loopPatience)
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-m.closed:
		return errLoopStopped
	case <-impatient:
		return errLoopStuck
	}

	done := make(chan struct{})
	m.letter <- func(l *loop) { do(l); close(done) }
	_, _ = unix.Write(m.bell, []byte{1, 0, 0, 0, 0, 0, 0, 0}) // fails only if it is already ringing
	var err error
	select {
	case <-done:
		return nil
	case <-m.closed:
		err = errLoopStopped
	case <-impatient:
		err = errLoopStuck
	}
	select {
	case <-m.letter:
		return err
	case <-done: // the loop had taken it after all
		return nil
	}
}

func (m *mailbox) deliver(l *loop) {
	var rings [8]byte
	_, _ = unix.Read(m.bell, rings[:]) // only to silence it
	select {
	case do := <-m.letter:
		do(l)
	default:
	}
}

// close takes the turn for good, so that nobody rings a descriptor that has been reused.
func (m *mailbox) close() {
	close(m.closed)
	m.turn <- struct{}{}
	_ = unix.Close(m.bell)
}
