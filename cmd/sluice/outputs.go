package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"sluice/internal/offline/compression"
	"sluice/internal/offline/output"
)

func addForceFlag(cmd *cobra.Command, force *bool) {
	cmd.Flags().BoolVar(force, "force", false, "overwrite an existing file even if it is not an earlier output of the same kind")
}

// checkOutput refuses a name that promises a compression which cannot be written, and a file that must be kept.
func checkOutput(flag, path string, kind output.Kind, force bool, inputs ...string) error {
	if packing := compression.ForName(path); packing != nil && !packing.Supported() {
		return usageError{fmt.Errorf("%s %q: Sluice does not write %s; end the name in .gz, .zst or .lz4", flag, path, packing.Name)}
	}
	if force || output.IsStdout(path) {
		return nil
	}
	if err := kind.Check(path, inputs...); err != nil {
		return usageError{fmt.Errorf("%s %w", flag, err)}
	}
	return nil
}

// checkStdout refuses to append results to an input.
func checkStdout(inputs []string) error {
	for _, input := range inputs {
		if output.Overwrites(output.Standard, input) {
			return usageError{fmt.Errorf("standard output is the input %q; redirect it elsewhere", input)}
		}
	}
	return nil
}
