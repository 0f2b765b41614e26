// Stream writes a capture of any size to standard output, to measure a replay
// without a disk. It holds 1,000 flows of 1,000-byte packets at 8 Gbit/s.
//
//	go run ./testdata/stream -gb 10 | sluice replay - --rate 6gbit
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"time"

	"sluice/internal/offline/pcap"
	"sluice/internal/offline/sample"
)

func main() {
	gigabytes := flag.Float64("gb", 1, "size of the capture")
	snapLength := flag.Int("snaplen", 84, "bytes kept of each frame")
	flag.Parse()

	flows := make([]pcap.Packet, 1000)
	for i := range flows {
		p := sample.UDP(fmt.Sprintf("192.0.2.%d:%d", 1+i%250, 10000+i), "198.51.100.7:9000").Packet(0, 1000)
		p.Data = p.Data[:min(len(p.Data), *snapLength)]
		flows[i] = p
	}
	w, err := pcap.NewWriter(os.Stdout, pcap.Pcap, pcap.LinkEthernet)
	const recordHeaderBytes = 16
	count := int(*gigabytes * 1e9 / float64(recordHeaderBytes+len(flows[0].Data)))
	for i := 0; i < count && err == nil; i++ {
		p := &flows[i%len(flows)]
		p.Time = sample.Start.Add(time.Duration(i) * time.Microsecond)
		err = w.Write(p)
	}
	if err == nil {
		err = w.Flush()
	}
	if err != nil {
		log.Fatal(err)
	}
}
