package thread

import (
	"errors"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Go starts f on a thread that ends with it.
func Go(f func()) {
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != os.Getpid() {
			f()
			return
		}
		// The main thread cannot end, and /proc/self speaks for it. Holding it
		// forces the second attempt on to another.
		defer runtime.UnlockOSThread()
		moved := make(chan struct{})
		Go(func() {
			close(moved)
			f()
		})
		<-moved
	}()
}

// Do is Go that waits for f.
func Do(f func() error) error {
	done := make(chan error, 1)
	Go(func() {
		err := errors.New("the function ended its goroutine")
		defer func() { done <- err }()
		err = f()
	})
	return <-done
}
