package main

import (
	"github.com/spf13/cobra"

	"sluice/internal/daemon/control"
)

func newReloadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reload --dev IF",
		Short: "Make a running daemon read its file again",
		Long: `Reload does what SIGHUP does, and reports the outcome. It undoes changes made
with set. An invalid file is refused, and the old policy stays.`,
		Args: noArguments,
		RunE: withDaemon(func(cmd *cobra.Command, daemon control.Address) error {
			change, err := daemon.Reload(cmd.Context())
			return printChange(cmd, change, err)
		}),
	}
	addDevFlag(cmd)
	return cmd
}
