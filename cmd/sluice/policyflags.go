package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"sluice/internal/settings"
)

// policyKeys are the keys of a direction. Each flag's text goes to the policy
// package unparsed, so a flag and a file cannot come to differ.
var policyKeys = []struct {
	flag, usage string
	choices     []string
}{
	{"rate", "the token bucket's `RATE`: 10mbit, 5MB/s, 1000pps", nil},
	{"burst", "the bucket's depth, a `SIZE` or a time (default 5ms to queue, 250ms for a token bucket that drops, else 100ms)", nil},
	{"start", "the bucket's first `LEVEL`: full or empty (default full)", []string{"full", "empty"}},
	{"exceed", "`ACTION` on packets over the rate: queue, drop or mark (default queue)", []string{"queue", "drop", "mark"}},
	{"dscp", "the `DSCP` that mark sets, a name or a number (default LE)", nil},
	{"pace", "the leaky bucket's `RATE`, which spaces packets evenly", nil},
	{"limit", "the queue's capacity, a `SIZE` or a time (default 100ms)", nil},
	{"queue", "the `KIND` of queue: fair or fifo (default fair)", []string{"fair", "fifo"}},
	{"fairness", "the `SIDE` whose hosts share equally: src, dst or flow (default src, on ingress dst)", []string{"src", "dst", "flow"}},
	{"overhead", "what the `LINK` adds to a packet: bytes, or a name such as ethernet, docsis, pppoe-ptm", nil},
	{"mpu", "the least `BYTES` that a packet costs, with its overhead", nil},
	{"rtt", "the round trip that the fair queue expects, a `TIME` or a name such as metro, oceanic, satellite (default 100ms)",
		[]string{"datacentre", "lan", "metro", "regional", "internet", "oceanic", "satellite"}},
	{"ack-filter", "drop a waiting TCP ACK when a later one says more", nil},
	{"charge-drops", "make packets that the queue drops pay too, as suits ingress", nil},
	{"min-rate", "let the rate follow the link, down to this `RATE`; needs --reflector", nil},
	{"max-rate", "and up to this `RATE` (default: the one that it starts at)", nil},
	{"meter", "the `KIND` of meter: token-bucket (default), leaky-bucket, fixed-window, sliding-window, srtcm, trtcm, rfc4115",
		[]string{"token-bucket", "leaky-bucket", "fixed-window", "sliding-window", "srtcm", "trtcm", "rfc4115"}},
	{"excess-rate", "a three-colour meter's second `RATE`: PIR or EIR", nil},
	{"excess-burst", "its second bucket's `SIZE`: EBS or PBS", nil},
	{"colour-aware", "never give a packet a better colour than its DSCP stands for", nil},
	{"green", "`ACTION` on green packets: send, drop, mark or \"mark AF11\" (default send)", nil},
	{"yellow", "`ACTION` on yellow packets (default mark)", nil},
	{"red", "`ACTION` on red packets (default drop)", nil},
	{"each", "give every address on this `SIDE` its own bucket: src or dst", []string{"src", "dst"}},
	{"each-ipv4", "under --each, the prefix `LENGTH` that counts as one IPv4 address (default 32)", nil},
	{"each-ipv6", "and the `LENGTH` for IPv6, such as 56 (default 128)", nil},
	{"oversell", "let the classes' guarantees add up to more than the rate, and shrink in proportion", nil},
	{"set-dscp", "set this `DSCP` on every packet", nil},
	{"nat", "see the host behind NAT, for rules, --each and fairness, in both directions", nil},
	{"quota", "the `AMOUNT` that may be sent in each day, week or month: 50GB/month", nil},
	{"over-quota", "the `RATE` once that is used up, or drop", []string{"drop"}},
	{"quota-day", "the `DAY` of the month on which it renews (default 1)", nil},
	{"quota-name", "directions with the same `NAME` draw on one quota", nil},
	{"budget", "share the rate, by demand, with all that give this `NAME`; needs --budget-server", nil},
	{"budget-fallback", "the least `RATE` while the server cannot be reached (default 10%)", nil},
	{"budget-server", "the `URL` of the Valkey or Redis server: valkey://HOST:PORT, or valkeys:// for TLS", nil},
	{"timezone", "the `ZONE` of schedules and quotas: Europe/Berlin (default the host's)", nil},
	{"link", "a `PRESET` of rate and delay for both directions: 2g, 3g-slow, 3g, 3g-fast, 4g, lte, dsl, cable",
		[]string{"2g", "3g-slow", "3g", "3g-fast", "4g", "lte", "dsl", "cable"}},
	{"delay", "add this `TIME` to each packet, one way: 40ms", nil},
	{"jitter", "vary the delay by up to this `TIME` either way, keeping the order", nil},
	{"reorder", "let this `SHARE` of packets skip the delay: 2%", nil},
	{"loss", "lose this `SHARE` of packets: 0.5%", nil},
	{"loss-burst", "lose them in runs of this mean `LENGTH`", nil},
	{"seed", "the `NUMBER` that makes jitter, reordering and loss repeat (default 1)", nil},
	{"trace", "in place of a pace, send at the times in this Mahimahi `FILE`", nil},
}

// addPolicyFlags adds --config, --direction, --ingress-rate and a flag for each key.
func addPolicyFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.SortFlags = false
	addSingleFlag(cmd, "config", "read the policy from a TOML `FILE`; flags override it")
	flags.String("direction", "", "which `WAY`: egress, ingress or both (default egress, or those in the file)")
	flags.String("ingress-rate", "", "shape arriving traffic at this `RATE`; --rate and --pace are then for egress")
	completeWith(cmd, "direction", "egress", "ingress", "both")
	for _, key := range policyKeys {
		if !strings.Contains(key.usage, "`") { // it names no value
			flags.Bool(key.flag, false, key.usage)
			continue
		}
		flags.String(key.flag, "", key.usage)
		if key.flag != "trace" { // a shell offers files unless told otherwise
			completeWith(cmd, key.flag, key.choices...)
		}
	}
	flags.StringArray("reflector", nil, "an `ADDRESS` beyond the link to probe for --min-rate; repeat it for more")
}

func completeWith(cmd *cobra.Command, flag string, choices ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
}

// policyRequest returns what the flags of addPolicyFlags say.
func policyRequest(flags *pflag.FlagSet) settings.Request {
	text := func(name string) string { return flags.Lookup(name).Value.String() }
	request := settings.Request{ConfigFile: text("config"), Direction: text("direction"), IngressRate: text("ingress-rate"), Values: map[string]string{}}
	for _, key := range policyKeys {
		if flags.Changed(key.flag) {
			request.Values[strings.ReplaceAll(key.flag, "-", "_")] = text(key.flag)
		}
	}
	if reflectors, _ := flags.GetStringArray("reflector"); flags.Changed("reflector") {
		request.Values["reflectors"] = strings.Join(reflectors, " ")
	}
	return request
}

var errNoPolicy = usageError{errors.New("no policy was given; add --rate, --pace, --delay or --link, as in --rate 10mbit, or --config FILE")}
