package metrics

import (
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"sluice/internal/daemon/control"
)

// family is a metric with every value of its labels.
type family struct {
	*prometheus.Desc
	kind prometheus.ValueType
}

// define takes the labels that follow dev. Prometheus's convention tells counters by their names.
func define(name, help string, labels ...string) family {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	return family{prometheus.NewDesc("sluice_"+name, help, append([]string{"dev"}, labels...), nil), kind}
}

var (
	buildInfo = define("build_info", "The daemon's version; always 1.", "version")
	shaping   = define("shaping", "1 while packets are being shaped, and otherwise 0.")
	dryRun    = define("dry_run", "1 if the daemon only counts what it would do.")
	changes   = define("policy_changes_total", "Changes of policy by set, reload or SIGHUP.", "result")

	kernelDrops = define("kernel_drops_total", "Packets that the kernel dropped before the daemon could read them.", "direction")
	fastPath    = define("fast_path_packets_total", "Packets that were sent without leaving the kernel.", "direction")
	writeErrors = define("write_errors_total", "Packets that the kernel refused to take back.", "direction")

	packetsTotal   = define("packets_total", "Packets by what became of them.", "direction", "class", "verdict")
	bytesTotal     = define("bytes_total", "The cost of packets by what became of them.", "direction", "class", "verdict")
	dropsTotal     = define("drops_total", "Dropped packets by reason.", "direction", "class", "reason")
	ecnTotal       = define("ecn_marks_total", "Packets marked as having met congestion.", "direction", "class")
	backlogPackets = define("backlog_packets", "Packets that are waiting.", "direction", "class")
	backlogBytes   = define("backlog_bytes", "The cost of the packets that are waiting.", "direction", "class")
	delaySeconds   = define("delay_seconds", "How long packets waited in the daemon.", "direction", "class")

	limitBytes    = define("limit_bytes_per_second", "A rate, pace or guarantee that was set in bits or bytes.", "direction", "class", "kind")
	limitPackets  = define("limit_packets_per_second", "A rate, pace or guarantee that was set in packets.", "direction", "class", "kind")
	rateSetBy     = define("rate_set_by", "What chose the rate in force; always 1.", "direction", "class", "source")
	burstBytes    = define("burst_bytes", "The size of a bucket that counts bytes.", "direction", "class")
	burstPackets  = define("burst_packets", "The size of a bucket that counts packets.", "direction", "class")
	tokensBytes   = define("tokens_bytes", "What a bucket that counts bytes holds; negative in debt.", "direction", "class")
	tokensPackets = define("tokens_packets", "What a bucket that counts packets holds.", "direction", "class")
	addresses     = define("addresses", "Addresses that have their own copy of a meter.", "direction", "class")
)

// counterSeries gives each place of a tally its metric, and the value of its last label.
var counterSeries = [ecnMarked]struct {
	family
	label string
}{
	packetsSent: {packetsTotal, "sent"}, packetsMarked: {packetsTotal, "marked"},
	packetsDropped: {packetsTotal, "dropped"}, packetsBypassed: {packetsTotal, "bypassed"},
	bytesSent: {bytesTotal, "sent"}, bytesMarked: {bytesTotal, "marked"}, bytesDropped: {bytesTotal, "dropped"},
}

type collector struct {
	status func() control.Status

	mu              sync.Mutex // the counters must see statuses in the order they were taken
	egress, ingress leafCounters
}

func newCollector(status func() control.Status) *collector {
	c := &collector{status: status}
	c.egress.leaves, c.ingress.leaves = map[string]*leafCounter{}, map[string]*leafCounter{}
	return c
}

// Describe describes nothing, since which metrics there are depends on the policy.
func (*collector) Describe(chan<- *prometheus.Desc) {}

func (c *collector) Collect(to chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.status()
	daemon := scope{to: to}.with(strings.ToValidUTF8(s.Dev, "\uFFFD")) // the kernel allows any bytes
	daemon.with(s.Version).put(buildInfo, 1)
	daemon.put(shaping, oneIf(s.Shaping))
	daemon.put(dryRun, oneIf(s.DryRun))
	daemon.put(quotaWarnings, float64(len(s.QuotaWarnings)))
	daemon.with("made").put(changes, float64(s.Changes))
	daemon.with("refused").put(changes, float64(s.RefusedChanges))
	daemon.putProbes(s.Probes)
	daemon.with("egress").putDirection(s.Egress, &c.egress)
	daemon.with("ingress").putDirection(s.Ingress, &c.ingress)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// scope is the values of the first labels of some metrics, and where they go.
type scope struct {
	to     chan<- prometheus.Metric
	labels []string
}

func (s scope) with(label string) scope {
	return scope{s.to, append(s.labels[:len(s.labels):len(s.labels)], label)}
}

func (s scope) put(f family, value float64) {
	s.to <- prometheus.MustNewConstMetric(f.Desc, f.kind, value, s.labels...)
}

func (s scope) putDirection(d *control.Direction, l *leafCounters) {
	if d == nil {
		return
	}
	s.putAdaptive(d.Adaptive)
	s.put(kernelDrops, float64(d.KernelDrops))
	s.put(fastPath, float64(d.FastPathPackets))
	s.put(writeErrors, float64(d.WriteErrors))

	rest := l.update(d)
	s.with(otherClass).putTraffic(l.other, rest)
	for name, a := range l.leaves {
		s.with(name).putTraffic(a.shown, a.queued)
	}

	// A slash at the end tells a class with children from the leaf for its leftovers.
	s.with("/").putSettings(&d.Class)
	parents := 0
	for i := range d.Classes {
		switch class := &d.Classes[i]; {
		case class.Leaf && l.leaves[class.Name] != nil:
			s.with(class.Name).putSettings(class)
		case !class.Leaf && parents < maxClasses:
			s.with(class.Name + "/").putSettings(class)
			parents++
		}
	}
}

func (s scope) putTraffic(t tally, queued backlog) {
	for place, series := range counterSeries {
		s.with(series.label).put(series.family, float64(t.counts[place]))
	}
	for i, why := range control.DropReasons {
		s.with(why.String()).put(dropsTotal, float64(t.counts[firstDropReason+i]))
	}
	s.put(ecnTotal, float64(t.counts[ecnMarked]))
	s.put(backlogPackets, float64(queued.packets))
	s.put(backlogBytes, float64(queued.bytes))

	buckets, count := make(map[float64]uint64, len(control.DelayBounds)), uint64(0)
	for i, n := range t.counts[firstDelayBucket:] {
		if count += uint64(n); i < len(control.DelayBounds) {
			buckets[control.DelayBounds[i].Seconds()] = count
		}
	}
	s.to <- prometheus.MustNewConstHistogram(delaySeconds.Desc, count, t.delaySeconds, buckets, s.labels...)
}

func (s scope) putSettings(c *control.Class) {
	s.putQuota(c.Quota)
	if c.RateSetBy != "" {
		s.with(c.RateSetBy).put(rateSetBy, 1)
	}
	for kind, rate := range map[string]*control.Rate{"rate": c.Rate, "pace": c.Pace, "guarantee": c.Guarantee} {
		switch {
		case rate == nil:
		case rate.PacketsPerSecond > 0:
			s.with(kind).put(limitPackets, rate.PacketsPerSecond)
		default:
			s.with(kind).put(limitBytes, rate.BitsPerSecond/8)
		}
	}
	if c.Rate == nil {
		return
	}
	burst, tokens := burstBytes, tokensBytes
	if c.Rate.PacketsPerSecond > 0 {
		burst, tokens = burstPackets, tokensPackets
	}
	s.put(burst, float64(*c.Burst))
	if c.Addresses != nil {
		s.put(addresses, float64(*c.Addresses))
	} else {
		s.put(tokens, float64(*c.Tokens))
	}
}
