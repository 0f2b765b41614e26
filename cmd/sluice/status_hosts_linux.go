package main

import (
	"fmt"
	"slices"
	"time"

	"sluice/internal/daemon/api"
	"sluice/internal/ui/statusview"
)

const (
	// mostWatched bounds the interfaces that measure at once, since each takes a megabyte a second for it.
	mostWatched = 8
	// A daemon begins to measure with its next second, and has figures when that ends.
	hostsTimeout, hostsInterval = 4 * time.Second, 200 * time.Millisecond
)

// awaitHosts has the daemons measure their busiest hosts and flows, and waits until they have.
func awaitHosts(ask func(api.Query) ([]api.Status, error), class string) error {
	q := api.Query{Class: class, Totals: true}
	for deadline := time.Now().Add(hostsTimeout); time.Now().Before(deadline); q.Busiest = true {
		statuses, err := ask(q)
		if err == nil {
			statuses, err = keepClass(statuses, class)
		}
		switch {
		case err != nil:
			return err
		case len(statuses) > mostWatched:
			return usageError{fmt.Errorf("--hosts measures up to %d interfaces at once, and there are %d; name one with --dev", mostWatched, len(statuses))}
		case !q.Busiest:
			deadline = time.Now().Add(hostsTimeout) // a frozen daemon may have used it up
		case !slices.ContainsFunc(statuses, isMeasuring):
			return nil
		default:
			time.Sleep(hostsInterval)
		}
	}
	return nil // the page says what is missing
}

func isMeasuring(s api.Status) bool {
	return slices.ContainsFunc(statusview.Directions(&s), func(d statusview.Direction) bool { return d.Hosts == nil })
}
