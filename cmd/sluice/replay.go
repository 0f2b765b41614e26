package main

import (
	"cmp"
	"errors"
	"fmt"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"sluice/internal/offline/output"
	"sluice/internal/offline/pcap"
	"sluice/internal/offline/replay"
	"sluice/internal/offline/report"
	"sluice/internal/settings"
)

type replayCommand struct {
	viewFlags
	outputs       replayOutputs
	json, compare bool
	expect        []string
}

func newReplayCommand() *cobra.Command {
	r := &replayCommand{outputs: replayOutputs{
		shaped: replayOutput{flag: "out", kind: pcap.ShapedFile},
		rows:   replayOutput{flag: "packets", kind: replay.RowsFile},
		page:   replayOutput{flag: "html", kind: report.PageFile},
	}}
	cmd := &cobra.Command{
		Use:   "replay CAPTURE... [--compare FILE FILE...]",
		Short: "Show what a policy would do to a capture",
		Long: `Replay runs a pcap or pcapng capture through the same engine as the daemon, in
virtual time. Several files are one capture, and may be compressed with gzip, zstd
or lz4. "-" is standard input, or as a FILE standard output. Ctrl-C ends a capture
that comes through a pipe, and gives the results so far.

With --expect it is a test, and exits with 3 if an expectation fails. A measure is
dropped or marked (a count or a share), or delay.mean, .p50, .p99 or .max.

A replay does not model how TCP would slow down in response.`,
		Example: `  sluice replay traffic.pcap --rate 1mbit --html report.html
  sluice replay traffic.pcap --local 192.0.2.10 --config home.toml
  sluice replay traffic.pcap --compare a.toml b.toml
  sluice replay call.pcap --config home.toml --expect "voice:delay.p99 < 20ms"
  sluice replay mirror.pcap* --decap --rate 100mbit
  tcpdump -c 1000 -w - | sluice replay - --pace 5mbit --out - | tcpdump -r -`,
		Args:    someCaptures,
		PreRunE: refuseEmptyFlags,
		RunE:    r.run,
	}
	addPolicyFlags(cmd)
	flags := cmd.Flags()
	flags.Lookup("direction").Usage = "which `WAY` the policy flags are for: egress, ingress or, with --local, both (default as for run, or that of a daemon's .pcapng)"
	flags.Lookup("ingress-rate").Usage = "with --local, shape arriving traffic at this `RATE`; --rate and --pace are then for egress"
	r.add(cmd)
	flags.BoolVar(&r.compare, "compare", false, "run the configuration files among the arguments side by side")
	flags.StringVar(&r.outputs.shaped.path, "out", "", "write the packets that left to a .pcap or .pcapng `FILE`, compressed if it ends in .gz, .zst or .lz4")
	flags.StringVar(&r.outputs.rows.path, "packets", "", "write each packet's fate to a CSV `FILE`")
	flags.StringVar(&r.outputs.page.path, "html", "", "write a report with charts to a `FILE`")
	addForceFlag(cmd, &r.outputs.force)
	flags.StringArrayVar(&r.expect, "expect", nil, "fail unless this `CLAIM` holds: \"[CLASS:]MEASURE OP VALUE\", as in \"dropped <= 1%\" (repeatable)")
	flags.BoolVar(&r.json, "json", false, "print the summary as JSON")
	return cmd
}

func (r *replayCommand) run(cmd *cobra.Command, args []string) error {
	view, err := r.view(cmd)
	if err != nil {
		return err
	}
	captures, configs := sortArguments(args, r.compare)
	recording := recordingOf(captures)
	view.Recorded = recording.Direction == pcap.BothDirections
	request := policyRequest(cmd.Flags())
	request.AllowUnknownUsers = slices.Contains(recording.Keys, "user") // so that a daemon's file serves on any machine
	scenarios, err := r.scenarios(request, configs, replayTarget{view, recording.Direction})
	if err != nil {
		return err
	}
	expectations, err := parseExpectations(r.expect, scenarios)
	if err != nil {
		return err
	}
	if request.ConfigFile != "" {
		args = append(args, request.ConfigFile)
	}
	takesStdout, err := r.outputs.check(append(args, policyFiles(scenarios)...), r.json)
	if err != nil {
		return err
	}
	for _, scenario := range scenarios {
		var warnings []string
		for _, p := range scenario.Policies {
			warnings = append(warnings, p.Warnings...)
		}
		printWarnings(cmd, settings.Distinct(warnings))
		for _, p := range scenario.Policies {
			if settings.HasBudget(p) {
				printWarnings(cmd, []string{fmt.Sprintf("%v gets each budget's whole rate, since a replay has no other members", p.Direction)})
			}
			if p.Adaptive != nil {
				printWarnings(cmd, []string{fmt.Sprintf("%v keeps its written rate, since a replay has no link for it to follow", p.Direction)})
			}
		}
	}

	in, err := openCapture(captures, view, r.outputs.files.Abandon)
	if err != nil {
		return err
	}
	if !takesStdout {
		in.showProgress() // else the next program in the pipe may be using the terminal
	}
	result, err := r.replay(in, scenarios, expectations)
	if err != nil {
		return err
	}
	printWarnings(cmd, result.Warnings)
	switch {
	case r.json:
		err = report.JSON(cmd.OutOrStdout(), result)
	case takesStdout:
		err = report.Text(cmd.ErrOrStderr(), in.shortName, result)
	default:
		err = report.Text(cmd.OutOrStdout(), in.shortName, result)
	}
	unmet := printFailures(cmd, result)
	return cmp.Or(errors.Join(err, in.incomplete()), unmet)
}

func (r *replayCommand) scenarios(request settings.Request, files []string, target replayTarget) ([]replay.Scenario, error) {
	switch {
	case r.compare && (r.outputs.shaped.path != "" || r.outputs.rows.path != ""):
		return nil, usageError{errors.New("--out and --packets describe one policy; replay it with --config instead of --compare")}
	case r.compare:
		return compareScenarios(request, files, target)
	case len(files) > 0:
		return nil, usageError{fmt.Errorf("%s is not a capture; give a policy with --config, or several with --compare", report.Printable(files[0]))}
	}
	policies, err := target.policies(request)
	return []replay.Scenario{{Policies: policies}}, err
}

// replay reads the capture, and writes all the output files or none.
func (r *replayCommand) replay(in *captureInput, scenarios []replay.Scenario, expectations []*replay.Expectation) (*replay.Result, error) {
	defer in.hideProgress()
	outputs := &r.outputs
	signal.Ignore(syscall.SIGPIPE) // the write fails instead, and the usual clean-up follows
	defer outputs.files.Discard()
	if err := outputs.create(in); err != nil {
		return nil, err
	}
	result, err := replay.New(in.Source, scenarios, replay.Options{
		Detail: outputs.page.writer != nil, Rows: outputs.rows.writer, Expectations: expectations,
		Shaped: outputs.shaped.writer, ShapedFormat: pcap.FormatFor(outputs.shaped.path, in.Format()), ShapedMaker: pcap.ByReplay,
	}).Run()
	if errors.As(err, new(*output.WriteError)) {
		return nil, err
	} else if err != nil {
		return nil, in.failure(err)
	}
	if outputs.page.writer != nil {
		if err := report.HTML(outputs.page.writer, in.shortName, result); err != nil {
			return nil, err
		}
	}
	return result, outputs.commit()
}
