package control

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"sluice/internal/daemon/api"
)

// Statuses asks every daemon in any namespace for its state, and sorts the answers by interface.
// It asks them all at once, so that frozen ones cost one wait between them.
func Statuses(ctx context.Context, q api.Query) ([]api.Status, error) {
	addresses, err := list()
	if err != nil {
		return nil, err
	}
	daemons := byDaemon(addresses)
	answers := make([][]api.Status, len(daemons))
	var asking sync.WaitGroup
	for i, names := range daemons {
		asking.Go(func() { answers[i] = askDaemon(ctx, names, q) })
	}
	asking.Wait()
	statuses := append([]api.Status{}, slices.Concat(answers...)...) // never nil, which JSON would show as null
	slices.SortStableFunc(statuses, func(a, b api.Status) int { return cmp.Or(cmp.Compare(a.Dev, b.Dev), cmp.Compare(a.Netns, b.Netns)) })
	return statuses, nil
}

// byDaemon groups the addresses that are links to one socket.
func byDaemon(addresses []Address) [][]Address {
	daemons := map[[2]uint64][]Address{}
	for _, a := range addresses {
		var file unix.Stat_t
		if unix.Stat(a.path(), &file) == nil { // or else it has just gone
			id := [2]uint64{uint64(file.Dev), file.Ino} //nolint:unconvert // its type varies with the processor
			daemons[id] = append(daemons[id], a)
		}
	}
	return slices.Collect(maps.Values(daemons))
}

// askDaemon returns all the interfaces of the daemon that has these names, or nothing if it has stopped.
func askDaemon(ctx context.Context, names []Address, q api.Query) (statuses []api.Status) {
	for _, a := range names {
		answer, err := a.readStatus(ctx, "", q)
		if err == nil {
			return answer
		} else if !errors.Is(err, ErrNoDaemon) { // or else that interface has just gone
			for _, name := range names {
				statuses = append(statuses, name.noAnswer(err))
			}
			break
		}
	}
	return statuses
}
