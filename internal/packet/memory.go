package packet

// The engine bounds the memory of waiting packets. These are the figures of that
// bound, by which a replay and fit foresee what it would drop.

// BufferSizes go up in small steps, so that a short packet pins no long buffer. 1536 holds an Ethernet frame.
var BufferSizes = [...]int{
	128, 256, 512, 768, 1024, 1536, 2048, 3072, 4096, 6144, 8192, 12288, 16384,
	24576, 32768, 49152, longestLiveFrame, 131072, 262144, 524288,
}

const (
	longestLiveFrame = 72 << 10

	// BookkeepingBytes is the memory that a waiting packet can need beyond its
	// buffer: the engine's record of it, and in a flood of new addresses a flow and a host of its own.
	BookkeepingBytes = 960
	// LeastMemoryBudget is what waiting packets may take, however small the limits.
	LeastMemoryBudget = 24 << 20
)

// LiveFootprint returns the memory that a frame of this length takes while it waits in the daemon.
func LiveFootprint(frameBytes int) int64 {
	class := 0
	for BufferSizes[class] < min(frameBytes, longestLiveFrame) {
		class++
	}
	return int64(BufferSizes[class]) + BookkeepingBytes
}
