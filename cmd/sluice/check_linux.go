package main

import (
	"context"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"sluice/internal/daemon/api"
	"sluice/internal/daemon/control"
	"sluice/internal/daemon/controllers/statefile"
	"sluice/internal/format"
	"sluice/internal/settings"
)

// changesOver lists the changes that are laid over a file: those of the daemons that run it, or else the kept ones that its next daemon will find.
func changesOver(ctx context.Context, path, stateDir string) (report string, warnings []string) {
	file, _ := os.Stat(path) // it has just been read
	isFile := func(other string) bool {
		info, err := os.Stat(other)
		return err == nil && os.SameFile(file, info)
	}
	changes := map[string][]settings.Override{}                   // by interface
	statuses, _ := control.Statuses(ctx, api.Query{Totals: true}) // only root can ask
	for _, s := range statuses {
		if isFile(s.Config) || len(s.Overrides) > 0 && isFile(s.Overrides[0].Replaces) {
			if changes[s.Dev] = append(changes[s.Dev], s.Overrides...); s.OverrideWarning != "" {
				warnings = append(warnings, s.OverrideWarning)
			}
		}
	}
	if len(changes) == 0 {
		stored, faults := statefile.AllKept(stateDir)
		for name, kept := range stored {
			if isFile(kept.File) {
				changes[name] = slices.DeleteFunc(kept.Overrides, func(o settings.Override) bool { return o.HasEnded(time.Now()) })
			}
		}
		for _, fault := range faults {
			warnings = append(warnings, fault.Error())
		}
	}
	var lines strings.Builder
	for _, dev := range slices.Sorted(maps.Keys(changes)) {
		for _, o := range changes[dev] {
			lines.WriteString("  " + format.Plain(dev+": "+o.String()) + "\n")
		}
	}
	if lines.Len() > 0 {
		report = "\nChanges that are not in the files:\n" + lines.String()
	}
	return report, warnings
}
