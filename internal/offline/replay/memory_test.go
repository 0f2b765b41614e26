package replay

import (
	"bytes"
	"encoding/binary"
	"io"
	"runtime"
	"slices"
	"testing"

	"sluice/internal/offline/ingest"
	"sluice/internal/offline/pcap"
	"sluice/internal/offline/sample"
	"sluice/shaper"
)

const eachQueues = `rate = "8kbit", burst = 1500, limit = "100k", each = "src"`

// flood is two packets of 1,400 bytes from each source, all at once, of which the second must wait.
func flood(sources, snapLength int) []byte {
	const endOfSource = 14 + 8 + 16
	model := sample.UDP("[2001:db8::]:1", "[2001:db8:1::1]:2").Packet(0, 1400)
	packets := make([]pcap.Packet, 2*sources)
	for i := range packets {
		packets[i] = model
		packets[i].Data = slices.Clone(model.Data[:min(len(model.Data), snapLength)])
		binary.BigEndian.PutUint32(packets[i].Data[endOfSource-4:], uint32(i/2))
	}
	return sample.File(pcap.Pcap, packets...)
}

func TestAFloodLosesWhatItWouldLiveHoweverLittleWasCaptured(t *testing.T) {
	const sources = 15_000
	whole := flood(sources, 1500)
	source, err := ingest.NewSource(bytes.NewReader(whole), ingest.View{})
	if err != nil {
		t.Fatal(err)
	}
	live := shaper.New(egress(t, eachQueues)[0], shaper.Options{BoundMemory: true})
	for a, _ := source.Next(); a != nil; a, _ = source.Next() {
		p := live.NewPacket(len(a.Data))
		copy(p.Data, a.Data)
		p.Framing = a.Framing
		live.Offer(0, p)
	}
	want := live.Stats(0)[0].Dropped.Packets
	for _, file := range [][]byte{whole, flood(sources, 64)} {
		if got := run(t, file, ingest.View{}, eachQueues, Options{}).Total.Packets.Dropped; got != want || got == 0 {
			t.Errorf("a capture of %d bytes lost %d packets; live, %d are lost", len(file), got, want)
		}
	}
}

func TestMemoryIsBoundedHoweverManySources(t *testing.T) {
	heapBytes := func() int64 {
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		return int64(memory.HeapAlloc)
	}
	file := flood(200_000, 64)
	before := heapBytes()
	// The engine keeps what it had at its peak for reuse, so this is still there to measure.
	direction := run(t, file, ingest.View{}, eachQueues, Options{Detail: true, Rows: io.Discard, Shaped: io.Discard})
	if grown := heapBytes() - before; grown > 80<<20 {
		t.Errorf("the replay holds %d MiB", grown>>20)
	}
	runtime.KeepAlive(direction)
	runtime.KeepAlive(file)
}
