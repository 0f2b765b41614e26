package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/daemon/api"
	"sluice/internal/ui/statusview"
)

// addClassFlag adds --class, which a shell completes with the running daemons' classes.
func addClassFlag(cmd *cobra.Command) {
	const mostOffered = 200
	addSingleFlag(cmd, "class", "show only the class of this `NAME` or path, and those below it")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("class", func(cmd *cobra.Command, _ []string, begun string) (names []string, _ cobra.ShellCompDirective) {
		statuses, _ := askDaemons(cmd)(api.Query{Search: begun, Most: mostOffered}) // without them there is nothing to offer
		for i := range statuses {
			for _, d := range statusview.Directions(&statuses[i]) {
				for _, c := range d.Classes {
					names = append(names, c.Name)
				}
			}
		}
		slices.Sort(names)
		return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
	}))
}

// classFlag returns --class, or "" without it.
func classFlag(cmd *cobra.Command) (string, error) {
	name := strings.TrimSpace(cmd.Flag("class").Value.String())
	if cmd.Flags().Changed("class") && strings.Trim(name, "/") == "" {
		return "", usageError{fmt.Errorf("--class: %q is not the name of a class", name)}
	}
	return name, nil
}

// keepClass leaves out the directions and interfaces that lack the class that was asked for, and fails if all do.
// An interface that has given no classes stays, since it may have it.
func keepClass(statuses []api.Status, name string) ([]api.Status, error) {
	if name == "" {
		return statuses, nil
	}
	kept, found, lacking := []api.Status{}, false, false
	var similar []string
	for _, s := range statuses {
		silent := s.Egress == nil && s.Ingress == nil
		for _, d := range []**api.Direction{&s.Egress, &s.Ingress} {
			switch {
			case *d == nil:
			case (*d).Selection != nil && (*d).Selection.Class != "":
				found = true
			case (*d).Selection != nil:
				similar = append(similar, (*d).Selection.Similar...)
				fallthrough
			default:
				*d, lacking = nil, true
			}
		}
		if silent || s.Egress != nil || s.Ingress != nil {
			kept = append(kept, s)
		}
	}
	if lacking && !found {
		return nil, usageError{fmt.Errorf("there is no class %.80q; %s", name, suggestClasses(similar))}
	}
	return kept, nil
}

func suggestClasses(similar []string) string {
	const mostSuggested = 5
	slices.Sort(similar)
	if similar = slices.Compact(similar); len(similar) == 0 {
		return `"sluice status --all" lists them, and "sluice top" can search them`
	}
	similar = similar[:min(len(similar), mostSuggested)]
	for i, name := range similar {
		similar[i] = strconv.Quote(name)
	}
	return "did you mean " + strings.Join(similar, " or ") + "?"
}
