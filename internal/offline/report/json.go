package report

import (
	"encoding/json"
	"io"
	"time"

	"sluice/internal/offline/replay"
	"sluice/internal/stats"
	"sluice/policy"
	"sluice/shaper"
)

type countersJSON struct {
	Name    string           `json:"name,omitempty"`
	Packets stats.Counts     `json:"packets"`
	Bytes   stats.Counts     `json:"bytes"`
	Drops   map[string]int64 `json:"drops"`
	Delay   delayJSON        `json:"delay_ns"`

	Classes []countersJSON `json:"classes,omitempty"`
	Egress  *countersJSON  `json:"egress,omitempty"`
	Ingress *countersJSON  `json:"ingress,omitempty"`

	Expectations []replay.Check `json:"expectations,omitempty"`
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
		*countersJSON
		Policies []*countersJSON `json:"policies,omitempty"`
		Duration time.Duration   `json:"duration_ns"`
		Warnings []string        `json:"warnings"`
	}{Duration: result.Duration, Warnings: append([]string{}, result.Warnings...)}
	for _, outcome := range result.Outcomes {
		described := outcomeJSON(outcome)
		described.Expectations = outcome.Checks
		document.Policies = append(document.Policies, described)
	}
	if len(result.Outcomes) == 1 {
		document.countersJSON, document.Policies = document.Policies[0], nil
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(document)
}

func outcomeJSON(outcome replay.Outcome) *countersJSON {
	if len(outcome.Directions) == 1 {
		return directionJSON(outcome.Name, outcome.Directions[0])
	}
	egress, ingress := outcome.Directions[policy.Egress], outcome.Directions[policy.Ingress]
	var total stats.Counters
	total.Merge(&egress.Total)
	total.Merge(&ingress.Total)
	both := newCountersJSON(outcome.Name, &total)
	both.Egress, both.Ingress = directionJSON("", egress), directionJSON("", ingress)
	return &both
}

func directionJSON(name string, direction *replay.Direction) *countersJSON {
	total := newCountersJSON(name, &direction.Total)
	for i, class := range direction.Classes {
		if class != nil {
			total.Classes = append(total.Classes, newCountersJSON(direction.Policy.Classes[i].Name, class))
		}
	}
	return &total
}

func newCountersJSON(name string, t *stats.Counters) countersJSON {
	drops := map[string]int64{}
	for reason := shaper.OutOfProfile; int(reason) < len(t.Drops); reason++ {
		if reason <= shaper.AQM || t.Drops[reason] != 0 {
			drops[reason.String()] = t.Drops[reason]
		}
	}
	delay := delayJSON{t.Delay.Mean(), t.Delay.Percentile(50), t.Delay.Percentile(99), t.Delay.Max()}
	return countersJSON{Name: name, Packets: t.Packets, Bytes: t.Bytes, Drops: drops, Delay: delay}
}
