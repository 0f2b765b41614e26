package main

import "testing"

func TestTheVersionFollowsWhatGoStamped(t *testing.T) {
	for stamped, want := range map[string]string{
		"":                                     "0.1.0-dev",
		"(devel)":                              "0.1.0-dev",
		"v0.0.0-20270102030405-0123456789ab":   "0.1.0-dev.20270102030405-0123456789ab",
		"v1.2.0-rc1":                           "1.2.0-rc1",
		"v1.2.1-0.20270102030405-0123456789ab": "1.2.1-0.20270102030405-0123456789ab",
	} {
		if got := versionOf(stamped); got != want {
			t.Errorf("%q gives %q, want %q", stamped, got, want)
		}
	}
}
