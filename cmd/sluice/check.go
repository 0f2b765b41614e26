package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/settings"
	"sluice/policy"
)

// usualMTU stands in where there is no interface to ask.
const usualMTU = 1500

func newCheckCommand() *cobra.Command {
	var described string
	var mtu int
	cmd := &cobra.Command{
		Use:   "check FILE",
		Short: "Validate a configuration and print it in plain units",
		Long: `Check validates a configuration and prints its class tree with every default
filled in. With --packet it also says which class that packet would fall into.`,
		Example: `  sluice check /etc/sluice/eth0.toml
  sluice check home.toml --packet "proto=udp src=192.0.2.7 dport=5060"`,
		Args: oneArgument("configuration file"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := check(cmd, args[0], mtu, described); err != nil {
				return usageError{err}
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&described, "packet", "", "classify a packet, described by `KEY=VALUE` pairs: src, dst, proto, sport, dport, dscp, vlan, length")
	cmd.Flags().IntVar(&mtu, "mtu", usualMTU, "the interface's MTU, in `BYTES`")
	return cmd
}

func check(cmd *cobra.Command, path string, mtu int, described string) error {
	loaded, err := settings.Load(settings.Request{ConfigFile: path})
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(settings.Both, loaded.Config.Has) {
		return fmt.Errorf("%s has no policy; it needs an [egress] or an [ingress] table", path)
	}
	if _, err := settings.ReadStart(&loaded.Config, nil); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	policies, warnings, err := loaded.ResolveLive(mtu)
	if err != nil {
		return err
	}
	report := settings.Describe(policies)
	if cmd.Flags().Changed("packet") {
		traits, err := policy.ParseTraits(described)
		if err != nil {
			return fmt.Errorf("--packet: %w", err)
		}
		report += "\n"
		for _, p := range policies {
			report += fmt.Sprintf("On %v the packet falls into class %s\n", p.Direction, lineage(p, p.Classify(&traits)))
		}
	}
	printWarnings(cmd, warnings)
	_, err = fmt.Fprint(cmd.OutOrStdout(), report)
	return err
}

// lineage names a class and those that it lies within.
func lineage(p *policy.Policy, class int) string {
	names := []string{p.Classes[class].Name}
	for above := p.Classes[class].Parent; above > 0; above = p.Classes[above].Parent {
		if name := p.Classes[above].Name; name != names[len(names)-1] {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", within ")
}
