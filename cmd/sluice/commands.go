package main

import "github.com/spf13/cobra"

func portableCommands() []*cobra.Command {
	return []*cobra.Command{
		newCheckCommand(),
		newReplayCommand(),
		newFitCommand(),
		newVersionCommand(),
		newManCommand(),
	}
}
