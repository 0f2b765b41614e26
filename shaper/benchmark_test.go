package shaper

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

const benchmarkLength = 64

// benchmarkEngine times one packet's way from Offer, which parses it, to Next.
// Packets come as fast as they leave at 1 Gbit/s, so a backlog that is
// there at the start stays, and every packet waits in it.
func benchmarkEngine(b *testing.B, keys string, backlog int, specs []spec) {
	s := New(egress(b, `rate = "1gbit", burst = 1500, %s`, keys), Options{BoundMemory: true})
	frames := make([][]byte, len(specs))
	for i, spec := range specs {
		spec.length = benchmarkLength
		frames[i] = spec.frame()
	}
	for i := range backlog {
		cycle(s, 0, frames[i%len(frames)])
	}
	p := s.NewPacket(0)
	p.Framing = VirtioIP
	b.ReportAllocs()
	now, next := time.Duration(0), 0
	for b.Loop() {
		now += benchmarkLength * 8
		p.Data = frames[next]
		s.Offer(now, p)
		// One packet leaves for each that comes, and is used again.
		for left, _ := s.Next(now); left != nil; left, _ = s.Next(now) {
			p = left
		}
		if next++; next == len(frames) {
			next = 0
		}
	}
	if total := s.Stats(now)[0]; total.Dropped.Packets != 0 || (total.Queued.Packets > 0) != (backlog > 0) {
		b.Fatalf("the benchmark did not keep its backlog: %+v", total)
	}
}

func BenchmarkEngine(b *testing.B) {
	var flows []spec
	for i := range 16 {
		flows = append(flows, spec{host: uint32(i % 4), port: uint16(i)})
	}
	for _, queue := range []string{"fifo", "fair"} {
		b.Run(queue+"/idle", func(b *testing.B) { benchmarkEngine(b, fmt.Sprintf("queue = %q", queue), 0, flows) })
		b.Run(queue+"/backlog", func(b *testing.B) { benchmarkEngine(b, fmt.Sprintf("queue = %q", queue), 500, flows) })
	}
}

// BenchmarkClasses sends from 10,000 addresses in random order, which are in one class or each in its own.
func BenchmarkClasses(b *testing.B) {
	const hosts = 10_000
	var senders []spec
	var tables []string
	for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(hosts) {
		senders = append(senders, spec{host: uint32(256 + i)})
		tables = append(tables, fmt.Sprintf(`{ name = "c%d", match = { src = "%v" }, rate = "1gbit" }`, len(tables), hostAddress(uint32(256+len(tables)))))
	}
	one := `class = [{ name = "all", match = { src = "2001:db8::/64" }, rate = "1gbit" }]`
	for _, backlog := range []int{0, 500} {
		b.Run(fmt.Sprintf("backlog=%d/1", backlog), func(b *testing.B) { benchmarkEngine(b, one, backlog, senders) })
		b.Run(fmt.Sprintf("backlog=%d/10000", backlog), func(b *testing.B) {
			benchmarkEngine(b, "class = ["+strings.Join(tables, ",")+"]", backlog, senders)
		})
	}
}
