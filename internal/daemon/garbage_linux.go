package daemon

import (
	"runtime/debug"
	"time"
)

// Nearly all of the heap is packet buffers and classes, which stay. Letting it double would only waste memory.
const usualGCPercent = 10

// freeMemory collects after a change of policy, after an idle engine has freed its buffers, and after interfaces
// have left, whose tables only a collection unmaps. An idle daemon would otherwise have no collection for minutes.
func (s *Supervisor) freeMemory() {
	s.mu.Lock()
	due := !s.lastLeft.IsZero() && time.Since(s.lastLeft) > time.Second
	if due {
		s.lastLeft = time.Time{}
	}
	s.mu.Unlock()
	for _, i := range s.list() {
		if in := i.instance.Load(); in != nil && in.HasGarbage() {
			due = true
		}
	}
	if due {
		debug.FreeOSMemory()
	}
}
