package metrics

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sluice/internal/daemon/api"
	"sluice/internal/lab/labtest"
)

const maxClasses = 256

// scraper returns a function that serves a direction's metrics, always from the same server.
func scraper(dev string) func(*api.Direction) string {
	status := api.Status{Dev: dev, Shaping: true}
	server := NewServer(func() *api.Snapshot { return &api.Snapshot{ID: rand.Text(), Interfaces: []api.Status{status}} }, maxClasses)
	return func(d *api.Direction) string {
		status.Egress = d
		response := httptest.NewRecorder()
		server.Handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		return response.Body.String()
	}
}

// series returns the values of a metric by their labels, and their sum.
func series(page, name string) (values map[string]float64, sum float64) {
	values = map[string]float64{}
	for line := range strings.Lines(page) {
		if rest, ok := strings.CutPrefix(line, name+"{"); ok {
			labels, text, _ := strings.Cut(strings.TrimSpace(rest), "} ")
			values[labels], _ = strconv.ParseFloat(text, 64)
			sum += values[labels]
		}
	}
	return values, sum
}

// class has sent so many packets, each after a wait of 2 ms, and holds one more.
func class(name string, leaf bool, sent int64) api.Class {
	c := api.Class{Name: name, Leaf: leaf, Depth: 1, Packets: api.Counts{Sent: sent, Queued: 1}}
	c.Delays.Count, c.Delays.SumSeconds = uint64(sent), 0.002*float64(sent)
	for i, bound := range api.DelayBounds {
		if bound.Seconds() >= 0.002 {
			c.Delays.UpTo[i] = uint64(sent)
		}
	}
	return c
}

func TestEveryMetricPassesPromtool(t *testing.T) {
	labtest.NeedPrograms(t, "promtool")
	d := &api.Direction{Class: class("default", false, 9), Classes: []api.Class{
		class("lan", false, 9), class(`a"b\ {é}`, true, 4), class("lan", true, 5), class("default", true, 0),
	}}
	d.Classes[1].Depth, d.Classes[2].Depth = 2, 2
	d.Pace = &api.Rate{BitsPerSecond: 8000}
	for i, rate := range []*api.Rate{{BitsPerSecond: 800}, {PacketsPerSecond: 5}, {BitsPerSecond: 80}} {
		d.Classes[i].Rate, d.Classes[i].Burst, d.Classes[i].Tokens = rate, new(int64(30)), new(int64(-2))
	}
	d.Classes[2].Tokens, d.Classes[2].Addresses = nil, new(3)
	page := scraper("e\xff\"0")(d)

	const dev = `dev="e�\"0",direction="egress"`
	for _, want := range []string{
		`sluice_packets_total{class="a\"b\\ {é}",` + dev + `,verdict="sent"} 4`,
		`sluice_limit_bytes_per_second{class="/",` + dev + `,kind="pace"} 1000`,
		`sluice_limit_bytes_per_second{class="lan/",` + dev + `,kind="rate"} 100`,
		`sluice_limit_bytes_per_second{class="lan",` + dev + `,kind="rate"} 10`,
		`sluice_tokens_packets{class="a\"b\\ {é}",` + dev + `} -2`,
		`sluice_parent_packets_total{class="lan/",` + dev + `,verdict="sent"} 9`,
		`sluice_parent_delay_seconds_count{class="lan/",` + dev + `} 9`,
		`sluice_class_info{class="lan",` + dev + `,parent="lan/"} 1`,
		`sluice_hidden_classes{` + dev + `} 0`,
		`sluice_addresses{class="lan",` + dev + `} 3`,
		`sluice_delay_seconds_bucket{class="lan",` + dev + `,le="0.001"} 0`,
		`sluice_delay_seconds_bucket{class="lan",` + dev + `,le="0.0025"} 5`,
		`sluice_delay_seconds_sum{class="lan",` + dev + `} 0.01`,
	} {
		if !strings.Contains(page, want+"\n") {
			t.Errorf("no line %s", want)
		}
	}
	for line := range strings.Lines(page) {
		if !strings.HasPrefix(line, "sluice_") && !strings.HasPrefix(line, "#") {
			t.Errorf("a stranger: %s", line)
		}
	}
	promtool := exec.Command("promtool", "check", "metrics")
	promtool.Stdin = strings.NewReader(page)
	if output, err := promtool.CombinedOutput(); err != nil || len(output) > 0 {
		t.Errorf("%v: %s", err, output)
	}
}

func TestClassesAreBoundedAndStillAddUp(t *testing.T) {
	const classes = 10_000
	scrape := scraper("eth0")
	for generation := range 3 {
		d := &api.Direction{Class: class("default", false, classes)}
		d.Packets.Queued = classes
		for i := range classes {
			d.Classes = append(d.Classes, class(fmt.Sprint(generation, "-", i), true, 1))
		}
		page := scrape(d)
		if values, sum := series(page, "sluice_backlog_packets"); len(values) != maxClasses+1 || sum != classes {
			t.Errorf("%d series add up to a backlog of %v", len(values), sum)
		}
		if _, hidden := series(page, "sluice_hidden_classes"); hidden != classes-maxClasses {
			t.Errorf("%v are said to be hidden", hidden)
		}
		if _, sum := series(page, "sluice_packets_total"); generation == 0 && sum != classes {
			t.Errorf("the packets add up to %v", sum)
		}
	}
}

// A reload may remove a leaf, reset it, or hand it the past of others. Only the direction's count is sure to grow.
func TestNoReloadMakesACounterFallOrCountTwice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		scrape, total, before := scraper("eth0"), int64(0), map[string]float64{}
		for range 6 {
			total += rapid.Int64Range(0, 50).Draw(t, "traffic")
			d := &api.Direction{Class: class("default", false, total)}
			for _, name := range rapid.SliceOfDistinct(rapid.SampledFrom([]string{"a", "b", "c"}), rapid.ID).Draw(t, "leaves") {
				d.Classes = append(d.Classes, class(name, true, rapid.Int64Range(0, total).Draw(t, name)))
			}
			page := scrape(d)
			for _, name := range []string{"sluice_packets_total", "sluice_delay_seconds_count"} {
				values, sum := series(page, name)
				if sum != float64(total) {
					t.Fatalf("%s adds up to %v, not %d", name, sum, total)
				}
				for labels, value := range values {
					if value < before[name+labels] {
						t.Fatalf("%s{%s} fell to %v", name, labels, value)
					}
					before[name+labels] = value
				}
			}
		}
	})
}

func TestLeavesShowTheirOwnCountsWhileTheTreeKeepsItsShape(t *testing.T) {
	scrape := scraper("eth0")
	for sent := int64(1); sent < 100; sent *= 3 {
		d := &api.Direction{Class: class("default", false, 3*sent), Classes: []api.Class{class("a", true, sent), class("b", true, 2*sent)}}
		values, _ := series(scrape(d), "sluice_packets_total")
		if got := values[`class="b",dev="eth0",direction="egress",verdict="sent"`]; got != float64(2*sent) {
			t.Errorf("got %v, want %d", got, 2*sent)
		}
	}
}
