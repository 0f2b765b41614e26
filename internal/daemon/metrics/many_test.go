package metrics

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"sluice/internal/daemon/api"
)

// served returns a function that writes the metrics of what statuses then holds, with no bound on classes.
func served(statuses *[]api.Status) func(io.Writer) {
	server := NewServer(func() *api.Snapshot { return &api.Snapshot{ID: rand.Text(), Interfaces: *statuses} }, math.MaxInt)
	return func(to io.Writer) {
		server.Handler.ServeHTTP(response{httptest.NewRecorder(), to}, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	}
}

type response struct {
	http.ResponseWriter
	to io.Writer
}

func (r response) Write(text []byte) (int, error) { return r.to.Write(text) }

// subscribed has so many classes that have each sent a packet.
func subscribed(dev string, classes int) api.Status {
	d := &api.Direction{Class: api.Class{Packets: api.Counts{Sent: int64(classes)}}}
	for i := range classes {
		d.Classes = append(d.Classes, api.Class{Name: fmt.Sprint("s", i), Leaf: true, Depth: 1, Packets: api.Counts{Sent: 1}})
	}
	return api.Status{Dev: dev, Egress: d}
}

func TestInterfacesComeGoAndStartAgain(t *testing.T) {
	statuses := []api.Status{subscribed("a", 3), subscribed("b", 2), subscribed("c", 1)}
	scrape := served(&statuses)
	var first, second strings.Builder
	scrape(&first)
	statuses = []api.Status{subscribed("a", 1), {Dev: "c"}}
	scrape(&second)

	var families []string
	for line := range strings.Lines(first.String()) {
		if name, _, ok := strings.Cut(line, "{"); ok && !strings.Contains(name, "delay") {
			families = append(families, name)
		}
	}
	if families = slices.Compact(families); len(slices.Compact(slices.Sorted(slices.Values(families)))) != len(families) {
		t.Errorf("a family is in pieces: %v", families)
	}
	for text, want := range map[string]bool{
		`dev="b"`: false, `class="s2"`: false, `sluice_shaping{dev="c"} 0`: true,
		`sluice_packets_total{class="s0",dev="a",direction="egress",verdict="sent"} 1`:     true,
		`sluice_packets_total{class="/other",dev="a",direction="egress",verdict="sent"} 0`: true,
	} {
		if strings.Contains(second.String(), text) != want {
			t.Errorf("%s: there is %v, want %v", text, !want, want)
		}
	}
}

func TestScrapesThatAreNotReadShutOutNoOther(t *testing.T) {
	snapshot := &api.Snapshot{ID: "only", Interfaces: []api.Status{subscribed("a", 5000)}} // more than sockets hold
	server := httptest.NewServer(NewServer(func() *api.Snapshot { return snapshot }, math.MaxInt).Handler)
	t.Cleanup(server.Close)
	var last io.Reader
	for range maxScrapes + 2 {
		response, err := server.Client().Get(server.URL + "/metrics")
		if err != nil || response.StatusCode != http.StatusOK {
			t.Fatal(response, err)
		}
		defer response.Body.Close() //nolint:errcheck // only read
		last = response.Body
	}
	if text, err := io.ReadAll(last); err != nil || !bytes.Contains(text, []byte("sluice_class_info")) {
		t.Errorf("the last scrape ended after %d bytes: %v", len(text), err)
	}
}

type writerFunc func([]byte)

func (f writerFunc) Write(text []byte) (int, error) { f(text); return len(text), nil }

func TestAScrapeOfThousandsIsStreamedAndHoldsUpNoOther(t *testing.T) {
	const classes = 3000
	statuses := []api.Status{subscribed("a", classes)}
	scrape := served(&statuses)
	scrape(io.Discard)
	if allocations := testing.AllocsPerRun(1, func() { scrape(io.Discard) }); allocations > classes/2 {
		t.Errorf("%v allocations", allocations)
	}

	sent, interrupted := 0, false
	scrape(writerFunc(func(text []byte) {
		if sent += bytes.Count(text, []byte(`verdict="sent"} 1`+"\n")); len(text) > bufferBytes {
			t.Errorf("a write of %d bytes", len(text))
		}
		if !interrupted {
			interrupted, statuses[0].Egress.Classes = true, nil
			scrape(io.Discard)
		}
	}))
	if sent != classes {
		t.Errorf("%d classes have their series", sent)
	}
}
