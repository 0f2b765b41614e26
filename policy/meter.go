package policy

import (
	"fmt"
	"strings"

	"sluice/policy/internal/units"
	"sluice/policy/internal/words"
)

// MeterKind is the algorithm that decides whether traffic is in profile.
type MeterKind uint8

// The meters, with r the rate and b the burst.
const (
	TokenBucket   MeterKind = iota // tokens accrue at r up to b, and each packet pays its cost
	LeakyBucket                    // a level drains at r, and each packet that fits under b raises it
	FixedWindow                    // at most b in each consecutive period of b ÷ r
	SlidingWindow                  // at most b in the last b ÷ r
	SrTCM                          // RFC 2697: what overflows the first bucket fills the second
	TrTCM                          // RFC 2698: the second bucket is the peak, and green pays both
	RFC4115                        // two independent buckets
)

var meterNames = []string{"token-bucket", "leaky-bucket", "fixed-window", "sliding-window", "srtcm", "trtcm", "rfc4115"}

func (k MeterKind) String() string { return words.NameOf(k, "MeterKind", meterNames...) }

// ThreeColour reports whether the meter has a second bucket.
func (k MeterKind) ThreeColour() bool { return k >= SrTCM }

// Meter describes a meter. Bursts count what Rate counts: bytes, or packets.
type Meter struct {
	Kind       MeterKind
	Rate       Rate
	Burst      int64
	StartEmpty bool

	// For the three-colour meters.
	ExcessRate  Rate // PIR or EIR; SrTCM has none
	ExcessBurst int64
	ColourAware bool // a packet never gets a better colour than its DSCP stands for
}

// Action is what happens to packets of one colour. The zero value sends them.
type Action struct {
	Drop bool
	Mark bool // set DSCP and send
	DSCP DSCP
}

func (a Action) String() string {
	switch {
	case a.Drop:
		return "drop"
	case a.Mark:
		return "mark " + a.DSCP.String()
	}
	return "send"
}

// keyDSCP stands in a parsed action for the value of the key "dscp".
const keyDSCP = units.MaxDSCP + 1

// parseAction reads "send", "drop", "mark" or "mark AF12".
func parseAction(text string) (Action, error) {
	word := strings.ToLower(text)
	switch word {
	case "send":
		return Action{}, nil
	case "drop":
		return Action{Drop: true}, nil
	case "mark":
		return Action{Mark: true, DSCP: keyDSCP}, nil
	}
	dscp, err := units.ParseDSCP(strings.TrimLeft(strings.TrimPrefix(word, "mark"), " :"))
	if err != nil {
		return Action{}, fmt.Errorf(`%q is not an action; use "send", "drop", "mark", or "mark" and a DSCP, as in "mark AF12"`, text)
	}
	return Action{Mark: true, DSCP: dscp}, nil
}
