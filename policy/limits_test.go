package policy

import (
	"fmt"
	"strings"
	"testing"

	"sluice/policy/internal/document"
)

func TestFilesBeyondTheLimitsAreRefused(t *testing.T) {
	const header, class = "name,addresses,download,upload\n", "[egress]\nrate = '1gbit'\n[[egress.class]]\nname = 'a'\n"
	for want, lists := range map[string][]string{
		"row 1 has more than 16384 cells": {strings.Repeat(",", 16384) + "\n" + header},
		"row 3 has more than 16384 cells": {header + "# a lone \"\n" + strings.Repeat(",", 16384), header + "\n" + strings.Repeat("\"\n\",", 16384)},
		"row 2 is over 4 MiB long":        {header + strings.Repeat("a", 4<<20+1)},
		"more than 1048576 rows":          {header + strings.Repeat("\n", 1<<20)},
		"more than 64 columns":            {strings.Repeat("ipv4,", 64) + header},
	} {
		for _, list := range lists {
			if _, err := loadList(t.TempDir(), list, ""); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("%.60q gives %v, want %s", list, err, want)
			}
		}
	}
	for _, test := range [][2]string{
		{class + "match = {port = [" + strings.Repeat("1,", document.MaxValues) + "]}", ":5: more than 2000000 keys"},
		{class + "match = {port = '" + strings.Repeat("1,", document.MaxValues) + "1'}", ":5: more than 2000000 keys"},
		{"dev = [" + strings.Repeat("'a',", maxDevs+1) + "]\n" + class, ":1: dev: more than 8192 interfaces"},
		// A long list is decoded by itself, and neither hides a fault nor moves a later one's line.
		{class + "match = {port = [" + strings.Repeat("1,\n", 1000) + "01]}", ":1005: not valid TOML"},
		{class + "match = {port = [" + strings.Repeat("1,\n", 1000) + "]}\n[egress]", ":1006: not valid TOML"},
	} {
		if _, err := resolve(test[0]); !strings.Contains(fmt.Sprint(err), test[1]) {
			t.Errorf("%.90q gives %v, want %s", test[0], err, test[1])
		}
	}
}

func TestThousandsOfClassesMayEachHaveAScheduleAndAMask(t *testing.T) {
	const classes = 3000
	var text strings.Builder
	for i := 1; i <= classes; i++ {
		fmt.Fprintf(&text, "[[egress.class]]\nname = 'c%d'\nrate = '1mbit'\nmatch = {mark = '%d/%[2]d'}\n[[egress.class.schedule]]\nwhen = 'weekdays 9am-5pm'\nrate = '2mbit'\n", i, i|1<<12+(classes-i)<<13)
	}
	p, err := resolve(text.String())
	if err != nil {
		t.Fatal(err)
	}
	if last := p.Classes[classes]; last.Schedule == nil || classOf(t, p, fmt.Sprint("mark=", classes|1<<12)) != last.Path {
		t.Errorf("the last class is %+v", last)
	}
}
