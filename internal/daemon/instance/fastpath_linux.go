package instance

import "sluice/internal/daemon/device"

// chooseFastPath opens the fast path, unless a capture must see every packet.
func (l *loop) chooseFastPath() {
	if l.fastPath == nil || len(l.captures) > 0 {
		l.port.Use(nil)
		return
	}
	// A flow that is exempt only now must not overtake its own packets, in the engine or in the device.
	l.sendDue(l.now())
	l.drain()
	l.port.Use(l.fastPath)
}

// countFastPath adds what has stayed in the kernel to the engine's counters.
// The former path may have counted a last few packets as it was replaced.
func (l *loop) countFastPath() {
	for _, path := range [...]device.FastPath{l.formerFastPath, l.fastPath} {
		if path != nil {
			path.Collect(l.engine.Count)
		}
	}
	l.formerFastPath = nil
}
