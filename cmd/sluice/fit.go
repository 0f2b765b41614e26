package main

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"sluice/internal/offline/fit"
	"sluice/internal/offline/pcap"
	"sluice/internal/offline/replay"
	"sluice/internal/offline/report"
	"sluice/internal/settings"
	"sluice/policy"
)

type fitCommand struct {
	viewFlags
	rate, burst, maxDelay, overhead, direction string
}

// fitQuestion is what the flags ask. What they do not give is zero.
type fitQuestion struct {
	rate      policy.Rate
	burst     policy.Size
	maxDelay  time.Duration
	overhead  policy.Overhead
	direction policy.Direction
}

func newFitCommand() *cobra.Command {
	f := &fitCommand{}
	cmd := &cobra.Command{
		Use:   "fit CAPTURE...",
		Short: "Find the rate and burst that a capture's traffic needs",
		Example: `  sluice fit traffic.pcap
  sluice fit traffic.pcap --rate 2mbit
  sluice fit traffic.pcap --max-delay 50ms`,
		Args:    someCaptures,
		PreRunE: refuseEmptyFlags,
		RunE:    f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.rate, "rate", "", "find the least burst that drops nothing at this `RATE`")
	flags.StringVar(&f.burst, "burst", "", "find the least rate that drops nothing with a burst of this `SIZE`")
	flags.StringVar(&f.maxDelay, "max-delay", "", "find the least rate that queues no packet for more than this `TIME`")
	flags.StringVar(&f.overhead, "overhead", "0", "what the `LINK` adds to a packet: bytes, or a name such as ethernet")
	f.add(cmd)
	flags.StringVar(&f.direction, "direction", "egress", "with --local, which `WAY` to fit: egress or ingress")
	return cmd
}

func (f *fitCommand) run(cmd *cobra.Command, args []string) error {
	if f.rate != "" && f.burst+f.maxDelay != "" {
		return usageError{errors.New("--burst and --max-delay each find a rate, so leave out --rate, or give it alone to find a burst")}
	}
	view, err := f.view(cmd)
	if err != nil {
		return err
	}
	view.Recorded = recordingOf(args).Direction == pcap.BothDirections
	question, err := f.question(view)
	if err != nil {
		return usageError{err}
	}
	if burst := question.burst; view.MTU == 0 && burst.Count > 0 && !burst.Packets { // as a replay with that burst will
		view.MTU, view.Oversize = defaultReplayMTU, func(length int) bool { return int64(question.overhead.Cost(length)) > burst.Count }
	}
	if err := checkStdout(args); err != nil {
		return err
	}
	in, err := openCapture(args, view, func() {})
	if err != nil {
		return err
	}
	in.showProgress()
	trace, err := fit.Record(in.Source, question.direction, question.overhead)
	in.hideProgress()
	if err != nil {
		return in.failure(err)
	}
	defer trace.Close()
	printWarnings(cmd, in.Warnings())
	if trace.Packets == 0 && view.IsSplit() {
		return fmt.Errorf("%s has no %v IP packets to fit; check --local and --direction", in.name, question.direction)
	} else if trace.Packets == 0 {
		return fmt.Errorf("%s has no IP packets to fit", in.name)
	}
	if f.mtu == 0 && trace.Largest > int64(question.overhead.Cost(defaultReplayMTU)) {
		printWarnings(cmd, []string{fmt.Sprintf("packets cost up to %d bytes; if they are offloaded TCP super-packets, cut them with --mtu 1500", trace.Largest)})
	}

	curve := trace.Curve()
	traffic := report.Traffic(in.shortName, trace, curve)
	answer, err := question.answer(trace, curve)
	if err = errors.Join(trace.Err(), err); err != nil {
		return err
	}
	advice, policyFlags, err := answer.livePolicy(cmp.Or(view.MTU, defaultReplayMTU), f.overhead)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s\n%s\n%s\n%s %s\n", traffic, answer.sentence, advice, f.replayCommand(cmd, args), policyFlags)
	return errors.Join(err, in.incomplete())
}

func (f *fitCommand) question(view replay.View) (q fitQuestion, err error) {
	if f.rate != "" {
		if q.rate, err = policy.ParseRate(f.rate); err != nil {
			return q, fmt.Errorf("--rate: %w", err)
		}
	}
	if f.burst != "" {
		if q.burst, err = policy.ParseSize(f.burst, policy.Rate{}); err != nil {
			return q, fmt.Errorf("--burst: %w", err)
		}
		if atSomeRate, _ := policy.ParseSize(f.burst, policy.BitsPerSecond(1e11)); atSomeRate != q.burst {
			return q, fmt.Errorf("--burst: %q depends on the rate that is to be found; give a size such as 32k", f.burst)
		}
	}
	if f.maxDelay != "" {
		q.maxDelay, err = time.ParseDuration(strings.ToLower(strings.ReplaceAll(f.maxDelay, " ", "")))
		if err != nil || q.maxDelay <= 0 || q.maxDelay > 24*time.Hour {
			return q, fmt.Errorf("--max-delay: %q is not a time above zero and up to a day; write it as in 500us, 20ms or 1s", f.maxDelay)
		}
	}
	loaded, err := settings.Load(settings.Request{Direction: f.direction, Values: map[string]string{"rate": "1mbit", "overhead": f.overhead}})
	if err != nil {
		return q, err
	}
	policies, err := loaded.Resolve(defaultReplayMTU)
	if err != nil {
		return q, err
	}
	q.overhead, q.direction = policies[0].Overhead, policies[0].Direction
	if len(policies) > 1 || q.direction == policy.Ingress && !view.IsSplit() {
		return q, errors.New("--direction takes egress or ingress, of a capture split with --local ADDR|CIDR")
	}
	return q, nil
}

// fitAnswer is the least bucket that serves. It has a limit if packets must wait in a FIFO queue.
type fitAnswer struct {
	sentence string
	rate     policy.Rate
	burst    policy.Size
	limit    int64
}

func (q fitQuestion) answer(trace *fit.Trace, curve []fit.Point) (a fitAnswer, err error) {
	a.rate, a.burst = q.rate, q.burst
	switch {
	case q.maxDelay > 0:
		if a.burst.Count == 0 {
			a.burst.Count = 2 * max(trace.Largest, int64(q.overhead.Cost(defaultReplayMTU)))
		}
		a.rate, a.limit, err = trace.RateForDelay(a.burst, q.maxDelay)
		a.sentence = fmt.Sprintf("With a burst of %v, the least rate that keeps queueing within %v is %v.", a.burst, q.maxDelay, a.rate)
	case q.burst.Count > 0:
		a.rate, err = trace.Rate(a.burst)
		a.sentence = fmt.Sprintf("With a burst of %v, the least rate that keeps every packet in profile is %v.", a.burst, a.rate)
	default:
		if a.rate.IsZero() {
			// Suggest the lowest round rate that the default burst of a policer would serve.
			i := slices.IndexFunc(curve, func(p fit.Point) bool { return p.Burst.Count <= p.Rate.Over(100*time.Millisecond) })
			a.rate = curve[(i+len(curve))%len(curve)].Rate
		}
		a.burst = trace.Burst(a.rate)
		a.sentence = fmt.Sprintf("At %v, the least burst that keeps every packet in profile is %v.", a.rate, a.burst)
	}
	return a, err
}

// livePolicy returns flags that bear the answer out in a replay, and that also serve traffic
// which asks for more. Those queue the excess: under a policer with so small a burst, TCP would stall.
func (a fitAnswer) livePolicy(mtu int, overhead string) (advice, flags string, err error) {
	burst, limit, err := fit.LiveBucket(a.rate, a.burst.Count, a.limit, mtu, overhead)
	unspaced := strings.NewReplacer(" ", "", "/s", "").Replace(a.rate.String())
	flags = fmt.Sprintf("--rate %s --burst %d", strings.ToLower(unspaced), burst)
	if a.limit > 0 {
		flags += fmt.Sprintf(" --queue fifo --limit %d", limit)
	} else {
		advice = "The policy below queues any excess, since dropping it would hold TCP well under the rate.\n"
	}
	if burst > a.burst.Count {
		advice += fmt.Sprintf("For a live link to reach the rate, the burst is raised to %v.\n", policy.Size{Count: burst, Packets: a.burst.Packets})
	}
	return advice, flags, err
}

// replayCommand begins a command line that sees the capture as this one did.
func (f *fitCommand) replayCommand(cmd *cobra.Command, paths []string) string {
	words := []string{"sluice replay"}
	for _, path := range paths {
		if len(path) > 1 && path[0] == '-' {
			path = "./" + path
		}
		words = append(words, shellWord(path))
	}
	for _, local := range f.local {
		words = append(words, "--local", shellWord(local))
	}
	for _, name := range f.interfaces {
		words = append(words, "--interface", shellWord(name))
	}
	if f.decap == deepestTunnel {
		words = append(words, "--decap")
	} else if f.decap > 0 {
		words = append(words, fmt.Sprint("--decap=", f.decap))
	}
	for _, name := range []string{"direction", "mtu", "overhead"} {
		if flag := cmd.Flags().Lookup(name); flag.Changed {
			words = append(words, "--"+name, shellWord(flag.Value.String()))
		}
	}
	return strings.Join(words, " ")
}

var plainWord = regexp.MustCompile(`^[\w./:,+@-]+$`)

// shellWord quotes text for a POSIX shell. What a terminal would obey or garble is spelled out.
func shellWord(text string) string {
	switch {
	case plainWord.MatchString(text):
		return text
	case utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl):
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	quoted := strconv.Quote(text)
	return "$'" + strings.ReplaceAll(quoted[1:len(quoted)-1], "'", `\'`) + "'"
}
