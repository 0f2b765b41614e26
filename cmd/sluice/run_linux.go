package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"sluice/internal/daemon"
	"sluice/internal/settings"
	"sluice/tun"
)

func newRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run (--dev IF | --tun NAME --addr A --peer B --netns NS) POLICY",
		Short: "Shape an interface",
		Long: `Run shapes an existing interface, or creates a test interface and shapes that.
It prints the policy, then logs "ready" once packets are being shaped.

SIGTERM and SIGINT send on what is queued and leave the host as it was. SIGHUP
reads the file again. If the daemon is killed or hangs, traffic flows unshaped.`,
		Example: `  sluice run --dev eth0 --rate 20mbit --ingress-rate 95mbit
  sluice run --config /etc/sluice/eth0.toml
  sluice run --tun slow0 --addr 192.0.2.1 --peer 192.0.2.2 --netns far --pace 1mbit`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return run(cmd) },
	}
	flags := cmd.Flags()
	flags.String("dev", "", "the `INTERFACE` to shape")
	addPolicyFlags(cmd)
	flags.Bool("dry-run", false, "meter and count, but delay, drop and mark nothing")
	flags.String("offload", "auto", "`MODE` of TCP and UDP offloads: auto or off")
	flags.String("metrics", "", "serve Prometheus metrics at this `ADDRESS`, such as 127.0.0.1:9469")
	flags.String("log-format", "text", "`FORMAT` of the log: text or json")
	flags.String("tun", "", "create a test interface of this `NAME`")
	flags.String("addr", "", "its `ADDRESS` here")
	flags.String("peer", "", "the `ADDRESS` of its other end")
	flags.String("netns", "", "the network `NAMESPACE` for its other end: a name or a path")
	completeWith(cmd, "offload", "auto", "off")
	completeWith(cmd, "log-format", "text", "json")
	return cmd
}

func run(cmd *cobra.Command) error {
	// Before anything slow, so that an early signal neither kills the daemon nor is lost.
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	reloads := make(chan os.Signal, 1)
	signal.Notify(reloads, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE) // a log reader that leaves must not end shaping

	request, err := absoluteRequest(cmd.Flags())
	if err != nil {
		return err
	}
	loaded, err := loadSettings(request)
	if err != nil {
		return err
	}
	options := daemon.Options{Request: request, Settings: loaded, Version: version(), Reloads: reloads, Output: cmd.OutOrStdout()}
	if err := readRunOptions(cmd, &options); err != nil {
		return usageError{err}
	}
	// A wrong policy is refused before the host is touched, and without root.
	if _, err := loaded.Resolve(usualMTU); err != nil {
		return usageError{err}
	}
	return asUsageError(daemon.Run(ctx, options))
}

// absoluteRequest is policyRequest with a path that the daemon can use from any folder.
func absoluteRequest(flags *pflag.FlagSet) (request settings.Request, err error) {
	if request = policyRequest(flags); request.ConfigFile != "" {
		request.ConfigFile, err = filepath.Abs(request.ConfigFile)
	}
	return request, err
}

func readRunOptions(cmd *cobra.Command, options *daemon.Options) error {
	// The file's top-level keys stand in for flags that were not given.
	option := func(name string) string {
		if inFile := options.Settings.Config.Option(name); inFile != "" && !cmd.Flags().Changed(name) {
			return inFile
		}
		return cmd.Flags().Lookup(name).Value.String()
	}
	options.Dev, options.MetricsAddr = option("dev"), option("metrics")
	options.DryRun = strings.EqualFold(option("dry-run"), "true")

	switch mode := strings.ToLower(option("offload")); mode {
	case "auto", "off":
		options.Offload = mode == "auto"
	default:
		return fmt.Errorf("--offload: %q is not known; use auto or off", mode)
	}
	switch format := strings.ToLower(option("log-format")); format {
	case "text":
		options.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
	case "json":
		options.Log = slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), nil))
	default:
		return fmt.Errorf("--log-format: %q is not known; use text or json", format)
	}

	if option("tun") != "" && !cmd.Flags().Changed("dev") {
		var err error
		options.Pair, err = pairOptions(option)
		return err
	}
	switch {
	case cmd.Flags().Changed("tun"):
		return errors.New("--dev shapes an existing interface and --tun creates one; give only one of them")
	case options.Dev == "":
		return errors.New("no interface was named; add --dev, as in --dev eth0 (\"ip link\" lists them), or --tun")
	case cmd.Flags().Changed("addr") || cmd.Flags().Changed("peer") || cmd.Flags().Changed("netns"):
		return errors.New("--addr, --peer and --netns go with --tun; to shape an interface of another namespace, use \"ip netns exec\"")
	}
	return nil
}

func pairOptions(option func(string) string) (*tun.PairOptions, error) {
	if option("addr") == "" || option("peer") == "" || option("netns") == "" {
		return nil, errors.New("--tun needs --addr, --peer and --netns, as in --addr 192.0.2.1 --peer 192.0.2.2 --netns far")
	}
	addr, err := parsePrefix("addr", option("addr"))
	if err != nil {
		return nil, err
	}
	peer, err := parsePrefix("peer", option("peer"))
	return &tun.PairOptions{Name: option("tun"), Addr: addr, Peer: peer, Netns: option("netns")}, err
}

func parsePrefix(flag, text string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(addr, addr.BitLen()), nil
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return prefix, fmt.Errorf("--%s: %q is not an address; write it as in 192.0.2.1, 192.0.2.1/24 or 2001:db8::1", flag, text)
	}
	return prefix, nil
}
