// Figure draws docs/images/limiters.svg, by running one small pattern of packets through the engine:
//
//	go run ./internal/tools/figure > docs/images/limiters.svg
package main

import (
	"fmt"
	"log"
	"time"

	"sluice/policy"
	"sluice/shaper"
)

const (
	packetBytes = 1000
	leftEdge    = 20 // all in pixels
	rowHeight   = 64
	perMs       = 4
)

// Every row lets one packet through in 10 ms, and every bucket holds five.
var rows = []struct{ title, keys string }{
	{"As they arrive", `rate = "1gbit"`},
	{"Token bucket, drop: a burst passes, and the excess is lost", `rate = "800kbit", burst = 5000, exceed = "drop"`},
	{"Token bucket, mark: the excess goes on, marked", `rate = "800kbit", burst = 5000, exceed = "mark"`},
	{"Token bucket, queue: a burst passes, and the excess waits", `rate = "800kbit", burst = 5000, queue = "fifo"`},
	{"Leaky bucket (pace): no burst passes", `pace = "800kbit", queue = "fifo"`},
	{"Fixed window, drop: up to twice the burst passes across an edge", `rate = "800kbit", burst = 5000, exceed = "drop", meter = "fixed-window"`},
	{"Sliding window, drop: never more than the burst in any 50 ms", `rate = "800kbit", burst = 5000, exceed = "drop", meter = "sliding-window"`},
}

var (
	arrivalsMs = []time.Duration{0, 38, 40, 42, 44, 46, 48, 50, 52, 54, 56, 58, 60, 150, 152, 154}
	colours    = map[shaper.Verdict]string{shaper.Sent: "#1a7f64", shaper.Marked: "#e09b00", shaper.Dropped: "#d1344b"}
)

func main() {
	bottom := rowHeight*len(rows) + 10
	fmt.Printf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 840 %d" font-family="sans-serif" font-size="15" fill="#222">`+"\n", bottom+30)
	fmt.Println(`<rect width="100%" height="100%" fill="#fff"/>`)
	for ms := 0; ms <= 150; ms += 50 {
		fmt.Printf(`<path d="M%d 30V%d" stroke="#e4e4e4"/><text x="%[1]d" y="%[3]d" font-size="13">%d ms</text>`+"\n", leftEdge+ms*perMs, bottom, bottom+16, ms)
	}
	for i, row := range rows {
		base := rowHeight * (i + 1)
		fmt.Printf(`<text x="%d" y="%d">%s</text><path d="M%[1]d %[4]dH830" stroke="#999"/>`+"\n", leftEdge, base-34, row.title, base)
		err := shape(row.keys, func(p *shaper.Packet) {
			height := 24
			if p.Verdict == shaper.Dropped {
				height = 8
			}
			fmt.Printf(`<rect x="%d" y="%d" width="5" height="%d" fill="%s"/>`, leftEdge+p.Departure.Milliseconds()*perMs, base-height, height, colours[p.Verdict])
		})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println()
	}
	fmt.Println("</svg>")
}

func shape(keys string, draw func(*shaper.Packet)) error {
	config, err := policy.Parse("figure", []byte("egress = {"+keys+"}"))
	if err != nil {
		return err
	}
	egress, err := config.Resolve(policy.Egress, packetBytes)
	if err != nil {
		return err
	}
	s, arrivals := shaper.New(egress, shaper.Options{}), arrivalsMs
	for now := time.Duration(0); now != shaper.Never; {
		p, wake := s.Next(now)
		switch now = wake; {
		case p != nil:
			draw(p)
		case len(arrivals) > 0 && arrivals[0]*time.Millisecond < wake:
			now, arrivals = arrivals[0]*time.Millisecond, arrivals[1:]
			s.Offer(now, &shaper.Packet{Data: []byte{0x45}, WireLength: packetBytes})
		}
	}
	return nil
}
