package api

import (
	"net/url"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func towers() (classes []Class) {
	for _, c := range []struct {
		name, path string
		rate       float64
	}{
		{"north", "/north", 9}, {"Ada", "/north/Ada", 5}, {"north/voice", "/north/voice", 4}, {"north", "/north/default", 0},
		{"south", "/south", 1}, {"bob", "/south/bob", 1}, {"south/voice", "/south/voice", 0}, {"default", "/default", 0},
	} {
		rate := Rate{BitsPerSecond: c.rate}
		classes = append(classes, Class{Name: c.name, Path: c.path, Depth: strings.Count(c.path, "/"), Offered: rate, Achieved: rate})
	}
	classes[5].Quota, classes[1].Quota = &Quota{Bytes: 10, UsedBytes: 9}, &Quota{Bytes: 100, UsedBytes: 50}
	return classes
}

func TestAQueryChoosesClasses(t *testing.T) {
	classes := towers()
	for q, want := range map[Query]string{
		{Class: "north"}:                        "/north /north/Ada /north/voice /north/default",
		{Class: "south/"}:                       "/south /south/bob /south/voice",
		{Class: "Ada"}:                          "/north/Ada",
		{Class: "/north/Ada"}:                   "/north/Ada",
		{Class: "north/default"}:                "/north/default",
		{Class: "default"}:                      "/default",
		{Class: "north", Totals: true}:          "/north",
		{Class: "north", Most: 1}:               "/north /north/Ada",
		{Class: "voice"}:                        "north/voice? south/voice?",
		{Class: "ada"}:                          "Ada?",
		{Class: "nort"}:                         "north?",
		{Class: "elsewhere"}:                    "",
		{Most: 3}:                               "/north /north/Ada /south",
		{Search: "aD"}:                          "/north/Ada",
		{Search: "south/"}:                      "/south /south/bob /south/voice",
		{Order: ByRate, Skip: 1, Most: 2}:       "/north/Ada /north/voice",
		{Order: ByRate, Skip: 99, Most: 2}:      "/default",
		{Order: ByQuota, Most: 2}:               "/south/bob /north/Ada",
		{Order: ByName, Most: 2}:                "/north/Ada /south/bob",
		{Order: ByName, Reverse: true, Most: 1}: "/south/voice",
	} {
		values, err := url.ParseQuery(q.Values().Encode())
		chosen, selection := parseQuery(values).Choose(classes)
		var got []string
		for _, i := range chosen {
			got = append(got, classes[i].Path)
		}
		for _, name := range selection.Similar {
			got = append(got, name+"?")
		}
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("%+v: got %q, %v; want %s", q, got, err, want)
		}
	}
}

func TestAnOutlineKeepsToItsRoomAndLeavesNoOrphan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var classes []Class
		depth := 0
		for range rapid.IntRange(0, 30).Draw(t, "classes") {
			depth = rapid.IntRange(1, depth+1).Draw(t, "depth")
			classes = append(classes, Class{Depth: depth, Offered: Rate{BitsPerSecond: rapid.Float64Range(0, 9).Draw(t, "rate")}})
		}
		most := rapid.IntRange(1, 30).Draw(t, "most")
		chosen, _ := Query{Most: most}.Choose(classes)
		if len(chosen) > most || len(classes) <= most && len(chosen) != len(classes) {
			t.Fatalf("%d were chosen", len(chosen))
		}
		taken := map[int]bool{-1: true}
		for _, i := range chosen {
			if taken[i] = true; !taken[parentsOf(classes, 0, len(classes))[i]] {
				t.Fatalf("%d lacks its parent", i)
			}
		}
	})
}
