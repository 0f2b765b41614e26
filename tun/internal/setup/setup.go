// Package setup holds what every step of a set-up needs: a way to take the step
// back, and an error that tells the user what to do.
package setup

import (
	"errors"
	"fmt"
	"slices"
)

// Undo records how to take back each step of a set-up as it succeeds.
type Undo []func() error

// Add records how to take back the step that has just succeeded.
func (u *Undo) Add(step func() error) {
	*u = append(*u, step)
}

// Run takes back every step, the latest first, and empties the list.
func (u *Undo) Run() error {
	var all error
	for _, step := range slices.Backward(*u) {
		all = errors.Join(all, step())
	}
	*u = nil
	return all
}

// refusal is one line that says what to do. It wraps its cause without printing it.
type refusal struct {
	line  string
	cause error
}

func (r refusal) Error() string { return r.line }
func (r refusal) Unwrap() error { return r.cause }

// Refuse returns a one-line error that matches cause.
func Refuse(cause error, format string, args ...any) error {
	return refusal{fmt.Sprintf(format, args...), cause}
}
