package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sluice/internal/settings"
)

// fake is a daemon whose every reading gives other counts.
type fake struct {
	Target
	Daemon
	sizes    []int // of the classes of each interface's two directions in turn
	readings int64
	request  settings.Request
}

func (f *fake) Find(_ context.Context, dev string) Target {
	if dev == "absent" {
		return nil
	}
	return f
}

func (f *fake) Read() []Status {
	f.readings++
	return f.at(f.readings)
}

func (f *fake) at(reading int64) (statuses []Status) {
	for i, size := range f.sizes {
		if i%2 == 0 {
			statuses = append(statuses, Status{Dev: fmt.Sprint("veth", i/2)})
		}
		d := &Direction{Classes: make([]Class, size)}
		for j := range d.Classes {
			d.Classes[j] = Class{Name: fmt.Sprint(i, "-", j), Depth: 1, Packets: Counts{In: reading}}
		}
		*statuses[i/2].directions()[i%2] = d
	}
	return statuses
}

func (f *fake) Set(_ context.Context, request settings.Request) (Change, error) {
	f.request = request
	return Change{}, nil
}

func ask(ctx context.Context, h http.Handler, method, path, body string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	h.ServeHTTP(response, httptest.NewRequestWithContext(ctx, method, path, strings.NewReader(body)))
	return response
}

func nextPage(response *httptest.ResponseRecorder) string {
	path, _, _ := strings.Cut(strings.TrimPrefix(response.Header().Get("Link"), "<"), ">")
	return path
}

func TestPagesAreBoundedAndAddUpToOneSnapshot(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sizes := rapid.SampledFrom([]int{0, 1, 40, pageRows - interfaceRows, pageRows, pageRows + 1})
		f, snapshots := &fake{sizes: rapid.SliceOfN(sizes, 1, 5).Draw(t, "sizes")}, new(Snapshots)
		h := NewHandler(f, snapshots)
		var got []Status
		for path := Prefix + "status"; path != ""; snapshots.Invalidate() {
			response := ask(t.Context(), h, http.MethodGet, path, "")
			var page []Status
			if err := json.Unmarshal(response.Body.Bytes(), &page); err != nil || strings.Count(response.Body.String(), `"depth":1`) > pageRows {
				t.Fatalf("%s gave %d bytes: %v", path, response.Body.Len(), err)
			}
			got, path = AppendPage(got, page), nextPage(response)
		}
		if !reflect.DeepEqual(got, f.at(1)) {
			t.Fatal("the pages differ from the first reading")
		}
	})
}

func TestOnlyAFewSnapshotsAreKeptForTheirPages(t *testing.T) {
	snapshots := new(Snapshots)
	h := NewHandler(&fake{sizes: []int{2 * pageRows}}, snapshots)
	var seconds []string
	for range mostPaged + 1 {
		seconds = append(seconds, nextPage(ask(t.Context(), h, http.MethodGet, Prefix+"status", "")))
		snapshots.Invalidate()
	}
	for path, want := range map[string]int{seconds[0]: 410, seconds[1]: 200, Prefix + "status?page=x": 410, Prefix + "status?dev=absent": 404} {
		if got := ask(t.Context(), h, http.MethodGet, path, "").Code; got != want {
			t.Errorf("%s gave %d, want %d", path, got, want)
		}
	}
}

func TestAPatchIsASet(t *testing.T) {
	f := new(fake)
	h := NewHandler(f, new(Snapshots))
	ask(t.Context(), h, http.MethodPatch, Prefix+"interfaces/eth0/default/classes/tower/flat%2012?force=true",
		`{"rate": "8mbit", "ingress_rate": "1mbit", "burst": 3000, "nat": true, "reflectors": ["192.0.2.1", "192.0.2.2"]}`)
	want := settings.Request{Class: "tower/flat 12", IngressRate: "1mbit", Force: true, Values: map[string]string{
		"rate": "8mbit", "burst": "3000", "nat": "true", "reflectors": "192.0.2.1 192.0.2.2",
	}}
	if !reflect.DeepEqual(f.request, want) {
		t.Errorf("got %+v", f.request)
	}
	for _, c := range [][3]string{
		{"egress", `{}`, "no key"}, {"egress", `rate=1`, "an object of keys"}, {"egress", `{"rate": null}`, "must be a string"},
		{"egress/classes/", `{"rate": "1mbit"}`, "names no class"}, {"egress", `{"rate": "` + strings.Repeat("1", maxRequestBytes) + `"}`, "too large"},
		{"egress?fro=2s", `{"rate": "1mbit"}`, "not understood"}, {"egress?keep=yes", `{"rate": "1mbit"}`, "not understood"},
		{"egress", `{"config": "/a"}`, "only root"}, {"both", `{"trace": "/a"}`, "only root"},
	} {
		response := ask(AsGuest(t.Context()), h, http.MethodPatch, Prefix+"interfaces/eth0/"+c[0], c[1])
		if response.Code != http.StatusBadRequest || !strings.Contains(response.Body.String(), c[2]) {
			t.Errorf("%s with %.40s gave %d: %s", c[0], c[1], response.Code, response.Body)
		}
	}
}
