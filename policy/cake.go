package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"sluice/policy/internal/units"
	"sluice/policy/internal/words"
)

// The keys here, and their values' names, are those of Linux's CAKE.

const (
	leastRTT, mostRTT = 20 * time.Microsecond, time.Hour
	maxMPUBytes       = 256
)

var rttByName = map[string]time.Duration{
	"datacentre": 100 * time.Microsecond, "lan": time.Millisecond, "metro": 10 * time.Millisecond, "regional": 30 * time.Millisecond,
	"internet": 100 * time.Millisecond, "oceanic": 300 * time.Millisecond, "satellite": time.Second, "interplanetary": time.Hour,
}

// QueueOptions fit a class's queue to its link. Classes inherit them.
type QueueOptions struct {
	RTT         time.Duration // the round trip that CoDel expects; zero for its usual 100 ms
	AckFilter   bool          // a waiting TCP ACK is dropped when a later one says more
	ChargeDrops bool          // what the queue drops pays all the same
}

func (r *resolver) readQueueOptions(s *section, down *inheritance) {
	read(r, s, "rtt", &down.queue.RTT)
	read(r, s, "ack_filter", &down.queue.AckFilter)
	read(r, s, "charge_drops", &down.queue.ChargeDrops)
	if !down.fair && down.queue.AckFilter {
		r.refuse(s, `needs the fair queue, which knows each flow; remove queue = "fifo"`, "ack_filter")
	}
	if given, ok := s.settings["rtt"]; ok && !down.fair && len(s.classes) == 0 {
		r.warn(given.Errorf("has no effect on a fifo queue"))
	}
}

func (o QueueOptions) describe(fair bool) (text string) {
	if o.RTT != 0 && fair {
		text += fmt.Sprint(", for a round trip of ", o.RTT)
	}
	if o.AckFilter && fair {
		text += ", filters ACKs"
	}
	if o.ChargeDrops {
		text += ", charges drops"
	}
	return text
}

func parseRTT(text string) (time.Duration, error) {
	if rtt, named := rttByName[strings.Replace(strings.ToLower(text), "center", "centre", 1)]; named {
		return rtt, nil
	}
	rtt, err := units.ParseDelay(text)
	if err != nil || rtt < leastRTT || rtt > mostRTT {
		return 0, fmt.Errorf("%q is neither a time from %v to an hour nor a kind of path; %s", text, leastRTT, words.Suggest(text, slices.Sorted(maps.Keys(rttByName))))
	}
	return rtt, nil
}
