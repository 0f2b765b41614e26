package settings

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"sluice/policy"
)

// Step is a change that is made at a given time of a run.
type Step struct {
	Text string // as it was written
	At   time.Duration
	Request
}

// ParseStep reads a step such as "5s:class=voice,rate=1mbit,loss=1%". In a step, "default" returns to what the run started with.
func ParseStep(text string) (Step, error) {
	step := Step{Text: text, Request: Request{Restores: true, Values: map[string]string{}}}
	at, pairs, found := strings.Cut(text, ":")
	var err error
	if step.At, err = time.ParseDuration(strings.ToLower(strings.ReplaceAll(at, " ", ""))); !found || err != nil || step.At < 0 {
		return step, errors.New(`it must begin with a time and a colon, as in "5s:rate=1mbit,loss=1%"`)
	}
	for pair := range strings.SplitSeq(pairs, ",") {
		key, value, _ := strings.Cut(pair, "=")
		key, value = strings.ToLower(strings.TrimSpace(key)), strings.TrimSpace(value)
		switch {
		case key == "" || value == "":
			return step, fmt.Errorf("%.40q is not KEY=VALUE; part several with commas, as in rate=1mbit,loss=1%%", pair)
		case key == "class":
			step.Class = value
		case key == "direction":
			step.Direction = value
		case policy.LookupKey(key).Name == ingressRateKey:
			step.IngressRate = value
		default:
			step.Values[key] = value
		}
	}
	if step.IsEmpty() {
		return step, errors.New("it changes nothing; add a key, as in rate=1mbit")
	}
	return step, nil
}
