package report

import (
	"encoding/json"
	"io"
	"time"

	"sluice/internal/offline/replay"
	"sluice/policy"
	"sluice/shaper"
)

type tallyJSON struct {
	Name    string           `json:"name,omitempty"`
	Packets replay.Counts    `json:"packets"`
	Bytes   replay.Counts    `json:"bytes"`
	Drops   map[string]int64 `json:"drops"`
	Delay   delayJSON        `json:"delay_ns"`

	Classes []tallyJSON `json:"classes,omitempty"`
	Egress  *tallyJSON  `json:"egress,omitempty"`
	Ingress *tallyJSON  `json:"ingress,omitempty"`
}

type delayJSON struct {
	Mean time.Duration `json:"mean"`
	P50  time.Duration `json:"p50"`
	P99  time.Duration `json:"p99"`
	Max  time.Duration `json:"max"`
}

// JSON writes the result as one object.
func JSON(w io.Writer, result *replay.Result) error {
	document := struct {
		*tallyJSON
		Policies []*tallyJSON  `json:"policies,omitempty"`
		Duration time.Duration `json:"duration_ns"`
		Warnings []string      `json:"warnings"`
	}{Duration: result.Duration, Warnings: append([]string{}, result.Warnings...)}
	for _, outcome := range result.Outcomes {
		document.Policies = append(document.Policies, outcomeJSON(outcome))
	}
	if len(result.Outcomes) == 1 {
		document.tallyJSON, document.Policies = document.Policies[0], nil
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(document)
}

func outcomeJSON(outcome replay.Outcome) *tallyJSON {
	if len(outcome.Lanes) == 1 {
		return laneJSON(outcome.Name, outcome.Lanes[0])
	}
	egress, ingress := outcome.Lanes[policy.Egress], outcome.Lanes[policy.Ingress]
	total := egress.Total
	total.Merge(&ingress.Total)
	both := newTallyJSON(outcome.Name, &total)
	both.Egress, both.Ingress = laneJSON("", egress), laneJSON("", ingress)
	return &both
}

func laneJSON(name string, lane *replay.Lane) *tallyJSON {
	total := newTallyJSON(name, &lane.Total)
	for i, class := range lane.Classes {
		if class != nil {
			total.Classes = append(total.Classes, newTallyJSON(lane.Policy.Classes[i].Name, class))
		}
	}
	return &total
}

func newTallyJSON(name string, t *replay.Tally) tallyJSON {
	drops := map[string]int64{}
	for reason := shaper.OutOfProfile; int(reason) < len(t.Drops); reason++ {
		drops[reason.String()] = t.Drops[reason]
	}
	delay := delayJSON{t.Delay.Mean(), t.Delay.Percentile(50), t.Delay.Percentile(99), t.Delay.Max()}
	return tallyJSON{Name: name, Packets: t.Packets, Bytes: t.Bytes, Drops: drops, Delay: delay}
}
