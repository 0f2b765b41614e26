package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"sluice/internal/offline/replay"
	"sluice/internal/offline/report"
)

var errUnmet = errors.New("the replay is not as expected")

// parseExpectations refuses one that any of the scenarios could not answer.
func parseExpectations(texts []string, scenarios []replay.Scenario) (expectations []*replay.Expectation, err error) {
	for _, text := range texts {
		e, err := replay.ParseExpectation(text)
		if err != nil {
			return nil, usageError{err}
		}
		for _, scenario := range scenarios {
			if err := e.Validate(scenario.Policies); err != nil && len(scenarios) > 1 {
				return nil, usageError{fmt.Errorf("%s: %w", scenario.Name, err)}
			} else if err != nil {
				return nil, usageError{err}
			}
		}
		expectations = append(expectations, e)
	}
	return expectations, nil
}

// printFailures returns errUnmet if there are any.
func printFailures(cmd *cobra.Command, result *replay.Result) (err error) {
	for _, failure := range result.Failures() {
		fmt.Fprintln(cmd.ErrOrStderr(), "sluice:", report.Printable(failure))
		err = errUnmet
	}
	return err
}
