package policy

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"sluice/policy/internal/week"
)

func instant(t testing.TB, text string) time.Time {
	t.Helper()
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t.Fatal(err)
	}
	return at
}

func scheduled(zone, when string) string {
	return fmt.Sprintf("timezone = %q\n[egress]\nrate = '9mbit'\n[[egress.schedule]]\nwhen = %s\nrate = '1mbit'", zone, when)
}

func TestWhenAsPeopleTypeIt(t *testing.T) {
	for plain, typed := range map[string][]string{
		"Mon-Fri 09:00-17:00": {
			"mon-fri 9:00-17:00", "Monday to Friday, 9am to 5pm", "weekdays 9-17", "MON–FRI 09:00\u00a0–\u00a017:00", "Mon..Fri 0900-1700", "Mo-Fr 9.00-17.00",
			"09:00-17:00 Mon-Fri", "Mon,Tue,Wed,Thurs,Fri 9 a.m. - 5 p.m.", "Mon-Fri 9am-noon, noon-5pm", "Mon-Tue 9-17; Wed-Fri 9-17", "Mon.-Fri. from 09:00:00 until 17:00",
		},
		"Sat-Sun":               {"weekends", "Weekend", "Sat Sun", "Saturdays and Sundays", "sat & sun 00:00-24:00", "Sat,Sun 00:00-00:00"},
		"22:00-06:00":           {"daily 10pm-6am", "22-6", "every day 22:00-6:00", "Mon-Sun 22:00-midnight, 12am-6am"},
		"Fri Sat Sun Mon":       {"Fri-Mon"},
		"Sun 23-24, Mon 00-01":  {"Sun 23:00-01:00"},
		"Tue 00:00-24:00":       {"Tues", "tuesday"},
		"Mon-Fri 9-17, Sat 1-2": {`Mon-Fri 9-17", "Sat 01:00-02:00`},
	} {
		want := mustResolve(t, scheduled("UTC", `"`+plain+`"`)).String()
		for _, text := range typed {
			if got := mustResolve(t, scheduled("UTC", `["`+text+`"]`)).String(); got != want {
				t.Errorf("%s gives\n%s, and %s\n%s", text, got, plain, want)
			}
		}
	}
}

func TestSchedulesAndQuotasAreRefusedWithACause(t *testing.T) {
	const class = "[[egress.class]]\nname = 'a'\nmatch = [{port = 1}]\n"
	for text, want := range map[string]string{
		scheduled("UTC", `"9-5"`):                 "morning or evening",
		scheduled("UTC", `"1-5pm"`):               "morning or evening",
		scheduled("UTC", `"09:00"`):               "has no end",
		scheduled("UTC", `"09:00-25:00"`):         "not a span of time",
		scheduled("UTC", `"Montag"`):              "not a day",
		scheduled("UTC", `"Mon-"`):                "not a day",
		scheduled("UTC", `""`):                    "says nothing",
		scheduled("UTC", `[]`):                    "says nothing",
		scheduled("UTC", `"Fri 18:00-Mon 06:00"`): "at most a day",
		scheduled("Berlin", `"Mon"`):              "not a time zone",

		scheduled("UTC", `"Mon"`) + "\nburst = 9":                                                                                                   "move this line above",
		"[egress]\npace = '9mbit'\nschedule = [{when = 'Mon', rate = '1mbit'}]":                                                                     "here write pace",
		"[egress]\nrate = '9mbit'\nschedule = [{when = 'Mon', pace = '1mbit'}]":                                                                     "here write rate",
		"[egress]\nrate = '9mbit'\nschedule = [{when = 'Mon', rate = '1pps'}]":                                                                      "does not count",
		"[egress]\nrate = '9mbit'\nschedule = [{rate = '1mbit'}]":                                                                                   "needs a when",
		"[egress]\nburst = '9k'\nschedule = [{when = 'Mon', rate = '1mbit'}]":                                                                       "needs a rate beside it",
		class + "exempt = true\nschedule = [{when = 'Mon', rate = '1mbit'}]":                                                                        "exempt",
		class + "exempt = true\nquota = '1GB/day'\nover_quota = 'drop'":                                                                             "exempt",
		"egress = {quota = '1GB/day'}":                                                                                                              "needs over_quota",
		"egress = {over_quota = 'drop'}":                                                                                                            "needs a quota",
		"egress = {quota = '1GB', over_quota = 'drop'}":                                                                                             "50GB/month",
		"egress = {quota = '1GB/year', over_quota = 'drop'}":                                                                                        "50GB/month",
		"egress = {quota = '1/day', over_quota = 'drop'}":                                                                                           "not a size",
		"egress = {quota = '1Gb/day', over_quota = 'drop'}":                                                                                         "bits or bytes",
		"egress = {quota = '0GB/day', over_quota = 'drop'}":                                                                                         "out of range",
		"egress = {quota = '1GB/day', over_quota = 'block'}":                                                                                        `nor "drop"`,
		"egress = {quota = '1GB/day', over_quota = 'drop', quota_day = 2}":                                                                          "by the month",
		"egress = {quota = '1GB/month', over_quota = 'drop', quota_day = 32}":                                                                       "1 to 31",
		"[egress]\nquota = '1GB/day'\nover_quota = 'drop'\nquota_name = 'x'\n" + class + "quota_name = 'x'\nover_quota = 'drop'":                    "count twice",
		"egress = {quota = '1GB/day', over_quota = 'drop', quota_name = 'x'}\ningress = {quota = '2GB/day', over_quota = 'drop', quota_name = 'x'}": "another quota",
	} {
		config, err := Parse("test", []byte(text))
		for d := Egress; d <= Ingress && err == nil; d++ {
			if config.Has(d) {
				_, err = config.Resolve(d, 1500)
			}
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngives %v, want %q", text, err, want)
		}
	}
}

// Stepping from one change to the next must agree with reading a wall clock, in zones that shift by an hour, by half of one, and at midnight.
func TestASchedulesChangesAgreeWithAWallClock(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.SampledFrom([]string{"Europe/Berlin", "Australia/Lord_Howe", "America/Havana", "America/Santiago"}).Draw(t, "zone")
		zone, _ := time.LoadLocation(name)
		day, from, length := rapid.IntRange(5, 6).Draw(t, "day"), rapid.IntRange(0, 95).Draw(t, "from"), rapid.IntRange(1, 95).Draw(t, "length")
		to := (from + length) % 96
		p, err := resolve(scheduled(name, fmt.Sprintf(`"%s %02d:%02d-%02d:%02d"`, week.DayNames[day], from/4, from%4*15, to/4, to%4*15)))
		if err != nil {
			t.Fatal(err)
		}
		_, shift := time.Date(2026, time.Month(rapid.IntRange(1, 12).Draw(t, "month")), 1, 0, 0, 0, 0, zone).ZoneBounds()
		var rate Rate
		var until time.Time
		for at := shift.Add(-3 * week.Day); at.Before(shift.Add(3 * week.Day)); at = at.Add(15 * time.Minute) {
			if !at.Before(until) {
				var span Span
				span, until = p.Classes[0].Schedule.SpanAt(at)
				rate = span.Rate
			}
			quarter := daysSinceMonday(at)*96 + at.Hour()*4 + at.Minute()/15
			if want := (quarter-day*96-from+672)%672 < length; want == rate.IsZero() || !until.After(at) {
				t.Fatalf("at %v the rate is %v until %v", at, rate, until)
			}
		}
	})
}

func TestTheFirstScheduleThatAppliesWins(t *testing.T) {
	p := mustResolve(t, scheduled("UTC", `"Sun 22:00-06:00"`)+"\n[[egress.schedule]]\nwhen = 'Mon'\nrate = '2mbit'\n[[egress.schedule]]\nwhen = 'Mon 9-17'\nrate = '3mbit'")
	for _, want := range []string{"Mon     00:00-06:00 1 Mbit/s, 06:00-24:00 2 Mbit/s\n", "Tue     00:00-24:00 9 Mbit/s\n", "Sun     00:00-22:00 9 Mbit/s, 22:00-24:00 1 Mbit/s\n"} {
		if !strings.Contains(p.String(), want) {
			t.Errorf("%q is not in\n%v", want, p)
		}
	}
	if len(p.Warnings) != 1 || !strings.Contains(p.Warnings[0], "never applies") {
		t.Errorf("the warnings are %q", p.Warnings)
	}
}

func FuzzWhen(f *testing.F) {
	f.Add("Mon-Fri 9am-5pm, Sat 22:00-06:00")
	f.Fuzz(func(t *testing.T, text string) {
		spans, _ := week.Parse(text)
		for _, s := range spans {
			if s.From < 0 || s.From >= week.Length || s.Length <= 0 || s.Length > week.Day {
				t.Fatalf("%+v", s)
			}
		}
	})
}
