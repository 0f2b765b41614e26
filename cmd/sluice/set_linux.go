package main

import (
	"errors"

	"github.com/spf13/cobra"

	"sluice/internal/daemon/control"
)

func newSetCommand() *cobra.Command {
	var resetQuota bool
	cmd := &cobra.Command{
		Use:   "set --dev IF POLICY",
		Short: "Change a running daemon's policy",
		Long: `Set changes only what it names, and defaults follow the new values. The value
"default" takes a setting away. With --config the file replaces the whole policy;
the daemon opens it, so it cannot be a pipe.

Without --direction, a flag acts as it would have on the daemon's command line:
on every direction of a daemon started with flags, except that an --ingress-rate
stays, and on egress under a file that has both.

Queued packets are kept, buckets keep their level and counters continue. An
invalid change is refused, and the old policy stays.`,
		Example: `  sluice set --dev eth0 --rate 50mbit
  sluice set --dev eth0 --direction ingress --burst default
  sluice set --dev eth0 --class guests --reset-quota`,
		Args: noArguments,
		RunE: withDaemon(func(cmd *cobra.Command, daemon control.Address) error {
			request, err := absoluteRequest(cmd.Flags())
			if err != nil {
				return err
			}
			request.Class = cmd.Flag("class").Value.String()
			switch request.ResetQuota = resetQuota; {
			case resetQuota && !request.IsEmpty():
				return usageError{errors.New("--reset-quota changes no policy; do that with another set")}
			case !resetQuota && cmd.Flags().Changed("class"):
				return usageError{errors.New("--class goes with --reset-quota; to change a class, edit the file and reload")}
			case resetQuota && request.Class == "" && cmd.Flags().Changed("class"):
				return usageError{errors.New("--class is empty; name a class, or leave it out for the direction's own quota")}
			case !resetQuota && request.IsEmpty():
				return errNoPolicy
			}
			change, err := daemon.Set(cmd.Context(), request)
			return printChange(cmd, change, err)
		}),
	}
	addDevFlag(cmd)
	addPolicyFlags(cmd)
	cmd.Flags().BoolVar(&resetQuota, "reset-quota", false, "renew a quota now, in each direction that has it unless --direction names one")
	addSingleFlag(cmd, "class", "the `NAME` of the class whose quota to renew (default the direction's own)")
	cmd.Flag("direction").Usage = "which `WAY` to change: egress, ingress or both"
	return cmd
}
