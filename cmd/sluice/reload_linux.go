package main

import (
	"github.com/spf13/cobra"

	"sluice/internal/daemon/control"
	"sluice/internal/settings"
)

func newReloadCommand() *cobra.Command {
	var request settings.Request
	cmd := &cobra.Command{
		Use:   "reload --dev IF",
		Short: "Make a running daemon read its file again",
		Long: `Reload does what SIGHUP does, and reports the outcome. It undoes set and
set --config, but not set --keep. An invalid file is refused, and the old policy
stays. So is one that would remove over half of the subscribers, or cut off the
ssh session that you run it in, unless --force is given.

With --for the daemon goes back to the old policy after that time, unless you
reload again without --for.

In a daemon for many interfaces it reaches only the one named. The daemon's own
name, like SIGHUP, reloads them all and follows the file's list of interfaces.`,
		Args: noArguments,
		RunE: withDaemon(func(cmd *cobra.Command, daemon control.Address) error {
			change, err := daemon.Reload(cmd.Context(), request)
			return printChange(cmd, change, err)
		}),
	}
	addDevFlag(cmd)
	addForFlag(cmd, &request.For)
	cmd.Flags().BoolVar(&request.Force, "force", false, "accept a file that removes over half of the subscribers, or cuts off your ssh session")
	return cmd
}
