package main

import "github.com/spf13/cobra"

func linuxCommands() []*cobra.Command {
	return []*cobra.Command{
		newRunCommand(),
		newStatusCommand(),
		newSetCommand(),
		newReloadCommand(),
		newCaptureCommand(),
	}
}
