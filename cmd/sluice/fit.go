package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"sluice/internal/offline/fit"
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
		Use:   "fit CAPTURE",
		Short: "Find the rate and burst that a capture's traffic needs",
		Example: `  sluice fit traffic.pcap
  sluice fit traffic.pcap --rate 2mbit
  sluice fit traffic.pcap --max-delay 50ms`,
		Args:    oneArgument("capture"),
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
	question, err := f.question(view)
	if err != nil {
		return usageError{err}
	}
	in, err := openCapture(args[0], view)
	if err != nil {
		return err
	}
	in.showProgress()
	trace, err := fit.Record(in.Source, question.direction, question.overhead)
	in.close()
	if err != nil {
		return fmt.Errorf("%s: %w", in.name, err)
	}
	defer trace.Close()
	printWarnings(cmd, in.Warnings())
	if trace.Packets == 0 && view.Local != nil {
		return fmt.Errorf("%s has no %v IP packets to fit; check --local and --direction", in.name, question.direction)
	} else if trace.Packets == 0 {
		return fmt.Errorf("%s has no IP packets to fit", in.name)
	}
	if view.MTU == 0 && trace.Largest > int64(question.overhead.Cost(defaultReplayMTU)) {
		printWarnings(cmd, []string{fmt.Sprintf("packets cost up to %d bytes; if they are offloaded TCP super-packets, cut them with --mtu 1500", trace.Largest)})
	}

	curve := trace.Curve()
	traffic := report.Traffic(filepath.Base(in.name), trace, curve)
	answer, policyFlags, err := question.answer(trace, curve)
	if err = errors.Join(trace.Err(), err); err != nil {
		return err
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s\n%s\n\n%s %s\n", traffic, answer, f.replayCommand(cmd, args[0]), policyFlags)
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
	if len(policies) > 1 || q.direction == policy.Ingress && view.Local == nil {
		return q, errors.New("--direction takes egress or ingress, of a capture split with --local ADDR|CIDR")
	}
	return q, nil
}

// answer returns a sentence, and the policy flags that bear it out.
func (q fitQuestion) answer(trace *fit.Trace, curve []fit.Point) (sentence, flags string, err error) {
	switch {
	case q.maxDelay > 0:
		if q.burst.Count == 0 {
			q.burst.Count = 2 * max(trace.Largest, int64(q.overhead.Cost(defaultReplayMTU)))
		}
		rate, limit, err := trace.RateForDelay(q.burst, q.maxDelay)
		sentence = fmt.Sprintf("With a burst of %v, the least rate that keeps queueing within %v is %v.", q.burst, q.maxDelay, rate)
		return sentence, fmt.Sprintf("%s --queue fifo --limit %d", bucketFlags(rate, q.burst), limit), err
	case q.burst.Count > 0:
		q.rate, err = trace.Rate(q.burst)
		sentence = fmt.Sprintf("With a burst of %v, the least rate that keeps every packet in profile is %v.", q.burst, q.rate)
	default:
		if q.rate.IsZero() {
			// Suggest the lowest round rate that the default burst of a policer would serve.
			i := slices.IndexFunc(curve, func(p fit.Point) bool { return p.Burst.Count <= p.Rate.Over(100*time.Millisecond) })
			q.rate = curve[(i+len(curve))%len(curve)].Rate
		}
		q.burst = trace.Burst(q.rate)
		sentence = fmt.Sprintf("At %v, the least burst that keeps every packet in profile is %v.", q.rate, q.burst)
	}
	return sentence, bucketFlags(q.rate, q.burst) + " --exceed drop", err
}

func bucketFlags(rate policy.Rate, burst policy.Size) string {
	unspaced := strings.NewReplacer(" ", "", "/s", "").Replace(rate.String())
	return fmt.Sprintf("--rate %s --burst %d", strings.ToLower(unspaced), burst.Count)
}

// replayCommand begins a command line that sees the capture as this one did.
func (f *fitCommand) replayCommand(cmd *cobra.Command, path string) string {
	if len(path) > 1 && path[0] == '-' {
		path = "./" + path
	}
	words := []string{"sluice replay", shellWord(path)}
	for _, local := range f.local {
		words = append(words, "--local", shellWord(local))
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
