package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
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

func someCaptures(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return fmt.Errorf("name a capture (usage: %s)", cmd.UseLine())
	}
	return nil
}

// refuseEmptyFlags catches the likes of --out "$UNSET", which would otherwise pass for a flag left out,
// and of --out --json, which would name a file after the next flag.
func refuseEmptyFlags(cmd *cobra.Command, _ []string) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if value := flag.Value.String(); value == "" || value == "[]" || value == `[""]` {
			err = usageError{fmt.Errorf("--%s is empty; give it a value or leave it out", flag.Name)}
		} else if strings.HasPrefix(value, "--") {
			err = usageError{fmt.Errorf("--%s needs a value before %q", flag.Name, value)}
		}
	})
	return err
}
