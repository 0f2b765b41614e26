// Package offline does the work of the replay and fit commands: files in, results out.
//
//	pcap → ingest → replay or fit → report → output
package offline

import (
	"errors"
	"io"
)

// UsageError is a wrong call or configuration.
type UsageError struct{ error }

func (e UsageError) Unwrap() error { return e.error }

var (
	// ErrNoPolicy means that neither flags nor files gave a policy.
	ErrNoPolicy = errors.New("no policy was given")
	// ErrUnmet means that an expectation failed. Each failure has been printed.
	ErrUnmet = errors.New("the replay is not as expected")
)

// Console is how a command reaches its user.
type Console struct {
	Out, Err io.Writer
	Warn     func(warnings []string)
	// OnInterrupt is called once, before any input is read. Calling stop ends a capture that comes through
	// a pipe, with the results so far; it is nil if there is no pipe. A program that ends early must first call abandon.
	OnInterrupt func(stop, abandon func())
}
