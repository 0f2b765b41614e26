package tun

import (
	"errors"
	"slices"
)

// undoList records how to take back each step of a set-up as it succeeds.
type undoList []func() error

func (u *undoList) add(step func() error) {
	*u = append(*u, step)
}

// run takes back every step, the latest first, and empties the list.
func (u *undoList) run() error {
	var all error
	for _, step := range slices.Backward(*u) {
		all = errors.Join(all, step())
	}
	*u = nil
	return all
}
