package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"sluice/internal/offline/replay"
	"sluice/internal/offline/report"
	"sluice/internal/settings"
	"sluice/policy"
)

const maxCompared = 8

// compareScenarios makes a scenario of each file. Flags override them all.
func compareScenarios(request settings.Request, files []string, target replayTarget) ([]replay.Scenario, error) {
	if request.ConfigFile != "" {
		return nil, usageError{errors.New("--compare takes its files as arguments; leave out --config")}
	}
	if len(files) < 2 || len(files) > maxCompared {
		return nil, usageError{fmt.Errorf("--compare takes 2 to %d files, as in: sluice replay traffic.pcap --compare a.toml b.toml", maxCompared)}
	}
	shortName := func(file string) string { return strings.TrimSuffix(filepath.Base(file), ".toml") }
	scenarios := make([]replay.Scenario, len(files))
	for i, file := range files {
		request.ConfigFile = file
		policies, err := target.policies(request)
		if err != nil {
			return nil, err
		}
		scenarios[i] = replay.Scenario{Name: report.Printable(shortName(file)), Policies: policies}
		if slices.ContainsFunc(files, func(other string) bool { return other != file && shortName(other) == shortName(file) }) {
			scenarios[i].Name = report.Printable(file)
		}
	}
	return scenarios, nil
}

// replayTarget is the capture that policies are for.
type replayTarget struct {
	replay.View
	recorded string // the direction of a daemon's own capture
}

// policies returns the one policy for a whole capture, or those of egress and ingress for a split one.
// It reads the request as a daemon does, and only chooses among the results.
func (t replayTarget) policies(request settings.Request) ([]*policy.Policy, error) {
	if request.IsEmpty() {
		return nil, errNoPolicy
	}
	loaded, err := settings.Load(request)
	directions := settings.Both
	if err == nil && !t.IsSplit() {
		loaded, directions, err = t.oneDirection(request, loaded)
	}
	if err != nil {
		return nil, usageError{err}
	}
	policies := make([]*policy.Policy, len(directions))
	for i, d := range directions {
		resolve := replay.Unshaped
		if slices.Contains(loaded.Directions, d) {
			resolve = loaded.Config.Resolve
		}
		if policies[i], err = resolve(d, cmp.Or(t.MTU, defaultReplayMTU)); err != nil {
			return nil, usageError{err}
		}
	}
	return policies, nil
}

// oneDirection chooses the direction that all of a capture's packets meet.
func (t replayTarget) oneDirection(request settings.Request, loaded settings.Settings) (settings.Settings, []policy.Direction, error) {
	named, _ := settings.ParseDirections(request.Direction) // Load has accepted it
	recorded, err := settings.ParseDirections(t.recorded)
	switch {
	case len(named) == 1:
		return loaded, named, nil
	case recorded != nil:
		if !slices.Contains(loaded.Directions, recorded[0]) {
			request.Direction = t.recorded
			loaded, err = settings.Load(request)
		}
		return loaded, recorded, err
	case named != nil || request.IngressRate != "":
		err = errors.New("to replay both directions, say which addresses are this side's with --local ADDR|CIDR")
	case loaded.Directions[0] == policy.Ingress && loaded.Config.Option("direction") == "":
		err = fmt.Errorf("%s has only [ingress]; add --direction ingress, or split the capture with --local ADDR|CIDR", report.Printable(request.ConfigFile))
	}
	return loaded, loaded.Directions[:1], err
}

// policyFiles returns the files that the policies read their traces and subscribers from.
func policyFiles(scenarios []replay.Scenario) (files []string) {
	for _, scenario := range scenarios {
		for _, p := range scenario.Policies {
			if p.SubscribersFile != "" {
				files = append(files, p.SubscribersFile)
			}
			for i := range p.Classes {
				if trace := p.Classes[i].Trace; trace != nil {
					files = append(files, trace.File)
				}
			}
		}
	}
	return slices.Compact(files)
}
