package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"sluice/internal/daemon/control"
)

// classKeys are those that a class has and a direction has not.
var classKeys = [][2]string{
	{"guarantee", "with --class, the `RATE` that it gets first"},
	{"priority", "with --class, its `RANK` for what is left: 0 to 7, lower first (default 4)"},
	{"weight", "with --class, its `SHARE` among those of its priority (default 1)"},
}

func newSetCommand() *cobra.Command {
	var resetQuota, force bool
	cmd := &cobra.Command{
		Use:   "set --dev IF POLICY",
		Short: "Change a running daemon's policy",
		Long: `Set changes only what it names, and defaults follow the new values. The value
"default" takes a setting away. With --config the file replaces the whole policy;
the daemon opens it, so it cannot be a pipe.

Without --direction, a flag acts as it would have on the daemon's command line:
on every direction of a daemon started with flags, except that an --ingress-rate
stays, and on egress under a file that has both.

With --class the flags are for that class or subscriber alone. The change lasts
until the next reload or restart, so put it in the file too if it is to stay.

Queued packets are kept, buckets keep their level and counters continue. An
invalid change is refused, and the old policy stays. So is one that would cut off
the ssh session that you run it in, unless --force is given.`,
		Example: `  sluice set --dev eth0 --rate 50mbit
  sluice set --dev eth0 --direction ingress --burst default
  sluice set --dev eth0 --class flat-12 --rate 200mbit --ingress-rate 40mbit
  sluice set --dev eth0 --class guests --reset-quota`,
		Args: noArguments,
		RunE: withDaemon(func(cmd *cobra.Command, daemon control.Address) error {
			request, err := absoluteRequest(cmd.Flags())
			if err != nil {
				return err
			}
			request.Class, request.Force = cmd.Flag("class").Value.String(), force
			for _, key := range classKeys {
				if flag := cmd.Flag(key[0]); flag.Changed && request.Class == "" {
					return usageError{fmt.Errorf("--%s is for one class; name it with --class", flag.Name)}
				} else if flag.Changed {
					request.Values[flag.Name] = flag.Value.String()
				}
			}
			switch request.ResetQuota = resetQuota; {
			case resetQuota && !request.IsEmpty():
				return usageError{errors.New("--reset-quota changes no policy; do that with another set")}
			case request.Class == "" && cmd.Flags().Changed("class"):
				return usageError{errors.New("--class is empty; name a class, or leave it out for the direction itself")}
			case !resetQuota && request.IsEmpty():
				return errNoPolicy
			}
			change, err := daemon.Set(cmd.Context(), request)
			if request.Class != "" {
				change.Policy = "" // its first screenful would show other classes
			}
			return printChange(cmd, change, err)
		}),
	}
	addDevFlag(cmd)
	addPolicyFlags(cmd)
	cmd.Flags().BoolVar(&resetQuota, "reset-quota", false, "renew a quota now, in each direction that has it unless --direction names one")
	addSingleFlag(cmd, "class", "the `NAME` of the class or subscriber to change, or whose quota to renew (default the direction itself)")
	for _, key := range classKeys {
		cmd.Flags().String(key[0], "", key[1])
		completeWith(cmd, key[0])
	}
	cmd.Flags().BoolVar(&force, "force", false, "accept a change that cuts off your ssh session, or removes over half of the subscribers")
	cmd.Flag("direction").Usage = "which `WAY` to change: egress, ingress or both"
	return cmd
}
