package histogram

import "time"

// CountUpTo returns how many delays were at most bound, give or take the width of its bucket.
func (h *Histogram) CountUpTo(bound time.Duration) (count uint64) {
	for _, n := range h.counts[:bucketOf(bound)+1] {
		count += n
	}
	return count
}
