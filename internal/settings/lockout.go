package settings

import (
	"fmt"
	"slices"
	"time"

	"sluice/policy"
)

// lockOutDelay is the one-way delay from which a remote shell is hard to use.
const lockOutDelay = 500 * time.Millisecond

// LockOutWarnings names each direction in which loss, a long delay or the end of a quota meets the traffic
// that matches no class, while no class is exempt but that of the probes. They are for a real interface.
func LockOutWarnings(policies []*policy.Policy) (warnings []string) {
	for _, p := range policies {
		var delay time.Duration
		lossy, cutOff := false, false
		for i := len(p.Classes) - 1; i >= 0; i = p.Classes[i].Parent { // the last leaf takes what is left
			if quota := p.Classes[i].Quota; quota != nil && quota.Over.IsZero() {
				cutOff = true
			}
			if link := p.Classes[i].Link; link != nil {
				delay, lossy = delay+link.Delay, lossy || link.Loss > 0
			}
		}
		cause := "loss or a long delay"
		if cutOff {
			cause = `over_quota = "drop"`
		}
		if (cutOff || lossy || delay >= lockOutDelay) && !slices.ContainsFunc(p.Classes, maySpareAShell) {
			warnings = append(warnings, fmt.Sprintf("%v: %s also meets your own connection to this host, and could lock you out; "+
				"give that a class with exempt = true", p.Direction, cause))
		}
	}
	return warnings
}

func maySpareAShell(c policy.Class) bool { return c.Exempt && c.Path != "/probes" }
