//go:build linux

package main

import (
	"os"
	"slices"
	"strings"
	"testing"

	"sluice/internal/offline"
	"sluice/internal/offline/ingest"
	"sluice/internal/offline/replay"
	"sluice/internal/settings"
	"sluice/policy"
)

func TestAReplayReadsFlagsAsRunDoes(t *testing.T) {
	t.Chdir(t.TempDir())
	const egress, ingress = "[egress]\nrate = \"2mbit\"\n", "[ingress]\nrate = \"3mbit\"\n"
	for name, text := range map[string]string{"out": egress, "in": ingress, "both": egress + ingress, "chosen": "direction = \"ingress\"\n" + egress + ingress} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	lines := []string{""}
	for _, choices := range [][]string{
		{"--config out", "--config in", "--config both", "--config chosen"},
		{"--direction egress", "--direction ingress", "--direction both"},
		{"--rate 10mbit", "--pace 9mbit", "--link 3g"},
		{"--ingress-rate 50mbit"},
		{"--exceed drop", "--delay 5ms --overhead 18", "--quota 1GB/day --over-quota drop"},
	} {
		for _, line := range lines {
			for _, choice := range choices {
				lines = append(lines, line+" "+choice)
			}
		}
	}
	accepted := 0
	for _, line := range lines[1:] {
		live, replayed := newRunCommand().Flags(), newReplayCommand().Flags()
		if live.Parse(strings.Fields(line)) != nil || replayed.Parse(strings.Fields(line)) != nil {
			t.Fatalf("%s does not parse", line)
		}
		var want []*policy.Policy
		loaded, refusal := settings.Load(policyRequest(live))
		if refusal == nil {
			want, refusal = loaded.Resolve(offline.DefaultMTU)
		}
		got, err := offline.Target{View: ingest.View{Recorded: true}}.Scenario(policyRequest(replayed))
		if (err == nil) != (refusal == nil) {
			t.Errorf("%s: a replay says %v, and run says %v", line, err, refusal)
		}
		for _, p := range got.Policies {
			wanted, _ := replay.Unshaped(p.Direction, offline.DefaultMTU)
			if i := slices.Index(loaded.Directions, p.Direction); i >= 0 && refusal == nil {
				wanted = want[i]
				accepted++
				// So does a daemon's capture of that one direction.
				alone, err := offline.Target{Direction: p.Direction.String()}.Scenario(policyRequest(replayed))
				if err != nil || alone.Policies[0].String() != wanted.String() {
					t.Errorf("%s: a capture of %v meets %v, %v; want\n%v", line, p.Direction, alone, err, wanted)
				}
			}
			if p.String() != wanted.String() {
				t.Errorf("%s: a replay has\n%v\nand run has\n%v", line, p, wanted)
			}
		}
	}
	if accepted < len(lines)/2 {
		t.Errorf("only %d policies came of %d command lines", accepted, len(lines))
	}
}
