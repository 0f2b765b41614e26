package main

import "github.com/spf13/cobra"

func portableCommands() []*cobra.Command {
	return []*cobra.Command{
		newDemoCommand(),
		newCheckCommand(),
		newReplayCommand(),
		newFitCommand(),
		newVersionCommand(),
		newManCommand(),
	}
}
