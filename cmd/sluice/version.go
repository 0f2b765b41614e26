package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

// packagedVersion is set by the linker when packages are built.
var packagedVersion string

// sourceVersion leads up to the next release. It serves when Go has stamped no tag or
// commit on the binary, as under "go run" or outside a git checkout.
const sourceVersion = "0.1.0-dev"

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && packagedVersion == "" && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version[1:]
	}
	return cmp.Or(packagedVersion, sourceVersion)
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  noArguments,
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintf(cmd.OutOrStdout(), "sluice %s (%s, %s/%s)\n", version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}
