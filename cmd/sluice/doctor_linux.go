package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/daemon/control"
	"sluice/internal/daemon/controllers/adaptive"
	"sluice/tun"
)

func newDoctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Say what this host lacks, and how to get it",
		Long: `Doctor tries each thing that shaping needs, on a device of its own that it then
removes. It touches no existing interface. Run it as you would run the daemon.`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return diagnose(cmd.OutOrStdout(), append(tun.Probe(), tun.Finding{Name: "probes", Err: adaptive.CheckProbing()}, tun.Finding{Name: "socket", Err: control.Probe()}))
		},
	}
}

// requirements explains each finding. The daemon can shape without those that have a consequence.
var requirements = map[string]struct{ meaning, consequence string }{
	"privileges": {meaning: "the right to manage interfaces"},
	"tun":        {meaning: "TUN and TAP devices"},
	"offload":    {meaning: "TCP and UDP offloads", consequence: "shaping will take more CPU"},
	"ebpf":       {meaning: "loading eBPF programs"},
	"steering":   {meaning: "steering an interface's packets"},
	"fast_path":  {meaning: "the fast path", consequence: "every packet but the exempt will cross the daemon"},
	"user":       {meaning: "the user behind a packet", consequence: "rules cannot match user"},
	"cgroup":     {meaning: "the cgroup behind a packet", consequence: "rules cannot match cgroup"},
	"ctmark":     {meaning: "connection marks", consequence: "rules cannot match ctmark"},
	"nat":        {meaning: "the host behind NAT", consequence: "nat cannot be used"},
	"probes":     {meaning: "ICMP to reflectors", consequence: "a rate cannot follow the link"},
	"socket":     {meaning: "a control socket", consequence: "status, set and reload will not work"},
}

func diagnose(w io.Writer, findings []tun.Finding) (verdict error) {
	failedFirst := map[string]string{} // a finding that could not be tried bears an earlier one's error
	for _, finding := range findings {
		requirement, state, advice := requirements[finding.Name], "ok", ""
		switch err := finding.Err; {
		case err == nil:
		case failedFirst[err.Error()] != "":
			state, advice = "untried", fmt.Sprintf("mend %q first", failedFirst[err.Error()])
		case requirement.consequence != "":
			state, advice = "warning", requirement.consequence+": "+strings.TrimPrefix(err.Error(), finding.Name+": ")
		default:
			state, advice = "missing", err.Error()
			failedFirst[advice] = finding.Name
			verdict = errors.New("this host cannot shape an interface until what is missing is mended")
		}
		fmt.Fprintf(w, "%-8s %-11s %s\n", state, finding.Name, requirement.meaning)
		if advice != "" {
			fmt.Fprintf(w, "%-8s %s\n", "", advice)
		}
	}
	if verdict == nil {
		fmt.Fprintln(w, "This host can shape an interface.")
	}
	return verdict
}
