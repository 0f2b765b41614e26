package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

// noArguments differs from cobra's check in not taking a stray word for a subcommand.
func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%q follows no flag (usage: %s), and a value with a space needs quotes", args[0], cmd.UseLine())
	}
	return nil
}

func oneArgument(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("name one %s (usage: %s)", what, cmd.UseLine())
		}
		return nil
	}
}
