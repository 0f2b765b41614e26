package replay

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"time"

	"sluice/policy"
)

// Expectation is a claim about a replay, written "[DIRECTION/][CLASS:]MEASURE OP VALUE".
type Expectation struct {
	text      string
	direction string // empty for both
	class     string // empty for every packet
	measure   string
	operator  string
	value     *big.Rat // packets, a share of 1, or nanoseconds
	isShare   bool
}

var (
	countMeasures = []string{"dropped", "marked"}
	delayMeasures = []string{"delay.mean", "delay.p50", "delay.p99", "delay.max"}

	// A class's name may hold any of the signs, so the form is read from its end.
	expectationForm = regexp.MustCompile(`^(?:(egress|ingress)/)?(?:(.*\S)\s*:)?([^:<=>]+)(<=|>=|==|<|=|>)([^:<=>]+)$`)
	spaceBeforeUnit = regexp.MustCompile(`\s+([^\d.])`)
	countForm       = regexp.MustCompile(`^(?:\d+|\d*\.?\d+%)$`)
)

// ParseExpectation reads one such as "dropped <= 1%" or "voice:delay.p99 < 20ms".
func ParseExpectation(text string) (*Expectation, error) {
	e := &Expectation{text: strings.Join(strings.Fields(text), " ")}
	parts := expectationForm.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return nil, e.refuse(errors.New(`write a measure, one of < <= = >= >, and a value, as in "dropped <= 1%" or "voice:delay.p99 < 20ms"`))
	}
	e.direction, e.class, e.operator = parts[1], strings.TrimSpace(parts[2]), parts[4]
	e.measure = strings.ToLower(strings.TrimSpace(parts[3]))
	value := spaceBeforeUnit.ReplaceAllString(strings.ToLower(strings.TrimSpace(parts[5])), "$1")

	var err error
	switch {
	case slices.Contains(countMeasures, e.measure):
		e.value, e.isShare, err = parseCount(value)
	case slices.Contains(delayMeasures, e.measure):
		e.value, err = parseDelay(value)
	default:
		err = fmt.Errorf("%q is not a measure; use %s", e.measure, strings.Join(slices.Concat(countMeasures, delayMeasures), ", "))
	}
	if err != nil {
		return nil, e.refuse(err)
	}
	return e, nil
}

func (e *Expectation) refuse(err error) error { return fmt.Errorf("expectation %q: %w", e.text, err) }

func parseCount(text string) (count *big.Rat, isShare bool, err error) {
	number, isShare := strings.CutSuffix(text, "%")
	if !countForm.MatchString(text) {
		return nil, false, fmt.Errorf("%q is neither a number of packets nor a share; write it as in 10 or 0.5%%", text)
	}
	count, _ = new(big.Rat).SetString(number)
	if isShare && count.Quo(count, big.NewRat(100, 1)).Cmp(big.NewRat(1, 1)) > 0 {
		return nil, false, fmt.Errorf("%q is over 100%%", text)
	}
	return count, isShare, nil
}

func parseDelay(text string) (*big.Rat, error) {
	delay, err := time.ParseDuration(text)
	if err != nil || delay < 0 {
		return nil, fmt.Errorf("%q is not a time; write a number and a unit, as in 20ms, 500us or 1.5s", text)
	}
	return big.NewRat(int64(delay), 1), nil
}

// holds reports whether a measured value is as expected.
func (e *Expectation) holds(measured *big.Rat) bool {
	return strings.Contains(e.operator, [...]string{"<", "=", ">"}[measured.Cmp(e.value)+1])
}

// Validate refuses an expectation that names a direction or a class which the policies lack.
func (e *Expectation) Validate(policies []*policy.Policy) error {
	if e.direction != "" && !slices.ContainsFunc(policies, func(p *policy.Policy) bool { return p.Direction.String() == e.direction }) {
		return e.refuse(fmt.Errorf("only %v is replayed; split the capture with --local ADDR|CIDR", policies[0].Direction))
	}
	if slices.ContainsFunc(policies, func(p *policy.Policy) bool { return slices.Contains(e.covers(p), true) }) {
		return nil
	}
	return e.refuse(fmt.Errorf(`there is no class %q; "sluice check FILE" lists them, and a direction is written as in "egress/dropped = 0"`, e.class))
}

// covers reports for each of a policy's Classes whether its packets count. Those of a class's children do.
func (e *Expectation) covers(p *policy.Policy) []bool {
	covered := make([]bool, len(p.Classes))
	if e.direction != "" && e.direction != p.Direction.String() {
		return covered
	}
	for i := range p.Classes {
		class := &p.Classes[i]
		// The root shares the name "default" with one of its children.
		named := class.Name == e.class && (class.Parent >= 0 || class.Leaf) || class.Path == "/"+e.class
		covered[i] = e.class == "" || named || class.Parent >= 0 && covered[class.Parent]
	}
	return covered
}
