package policy

import "slices"

// A schedule or a quota needs a rate to move. A class that was written without one gets a rate that holds nothing back.

const unlimitedCount = maxRateCount + 1

// IsUnlimited reports whether the rate only stands in for none, until a schedule or a quota moves it.
func (r Rate) IsUnlimited() bool { return r.Count == unlimitedCount }

// limiting returns the rate, or zero if it is unlimited.
func (r Rate) limiting() Rate {
	if r.IsUnlimited() {
		return Rate{}
	}
	return r
}

// forSizing returns the rate at which a limit's time becomes a size. Nothing waits at an
// unlimited rate, and a tenth of a second of it would lift the bound on all queues' memory.
func (r Rate) forSizing() Rate {
	if r.IsUnlimited() {
		r.Count /= 10_000
	}
	return r
}

// standIn returns the unlimited rate or pace that a section needs for the key, or zero if it needs none.
func standIn(s *section, key string) Rate {
	moved, to := "rate", s.settings["over_quota"]
	if len(s.schedule) > 0 {
		first := s.schedule[max(slices.IndexFunc(s.schedule, func(entry *section) bool { return !entry.has(blockedKey) }), 0)]
		if first.has("pace") && !s.has("trace") {
			moved = "pace"
		}
		to = first.settings[moved]
	}
	rate, err := ParseRate(to.text())
	needsOne := (err == nil || len(s.schedule) > 0) && !s.has("pace")
	if s.has("each") && (slices.ContainsFunc(quotaKeys, s.has) || needsOne) {
		moved, needsOne = "rate", true
	}
	if key != moved || !needsOne || s.has("rate") {
		return Rate{}
	}
	if rate.Packets {
		return Rate{unlimitedCount, perThousand, true}
	}
	return Rate{Count: unlimitedCount, Per: perBitSecond}
}

// keysNeedingARate returns the keys that mean nothing without a written rate.
func keysNeedingARate(standIn Rate) []string {
	if standIn.IsZero() {
		return meterKeys
	}
	return slices.DeleteFunc(slices.Clone(meterKeys), func(key string) bool { return key == "each" || key == "exceed" })
}
