package policy

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"
	"time"

	"sluice/policy/internal/week"
)

// A span on each of seven days counts seven times.
const (
	maxScheduleSpans  = 2000
	maxDirectionSpans = 1_000_000
)

// Schedule is a class's rate, or its pace if it has no rate, by the time of the week.
// It goes by what a wall clock shows, so an hour that daylight saving repeats comes twice.
type Schedule struct {
	zone  *time.Location
	steps []scheduleStep // in order, the first at Monday 00:00
}

type scheduleStep struct {
	from time.Duration
	Span
}

// Span is what a schedule asks for during part of the week. The zero Span leaves the class as it is written.
type Span struct {
	Rate    Rate // replaces the written rate, even if that is "drop"
	Blocked bool // its rate is "drop"; Rate is then zero
}

func (s Span) String() string {
	if s.Blocked {
		return "drop"
	}
	return s.Rate.String()
}

// MayBlock reports whether the class's rate is "drop", now or at some time of the week.
func (c *Class) MayBlock() bool {
	return c.Blocked || c.Schedule != nil && slices.ContainsFunc(c.Schedule.steps, func(s scheduleStep) bool { return s.Blocked })
}

// SpanAt returns what holds at an instant, and a later instant before which that does not change.
func (s *Schedule) SpanAt(t time.Time) (span Span, until time.Time) {
	t = t.Round(0).In(s.zone)
	hour, minute, second := t.Clock()
	at := time.Duration(daysSinceMonday(t))*week.Day + time.Duration(hour*3600+minute*60+second)*time.Second + time.Duration(t.Nanosecond())
	step := sort.Search(len(s.steps), func(i int) bool { return s.steps[i].from > at }) - 1
	until = t.Add(s.end(step) - at)
	if _, shift := t.ZoneBounds(); shift.After(t) && shift.Before(until) {
		until = shift
	}
	return s.steps[step].Span, until
}

func (s *Schedule) end(step int) time.Duration {
	if step+1 < len(s.steps) {
		return s.steps[step+1].from
	}
	return week.Length
}

func daysSinceMonday(t time.Time) int { return (int(t.Weekday()) + 6) % 7 }

// scheduleEntry is one table of a schedule.
type scheduleEntry struct {
	spans   []week.Span
	asks    Span
	applies bool
}

func (r *resolver) readSchedule(s *section, class *Class) {
	if len(s.schedule) == 0 {
		return
	}
	if class.Exempt {
		r.fail(s.schedule[0].at.Errorf("schedule: an exempt class is never limited; remove one of the two"))
	}
	key, other, written := "rate", "pace", class.Meter.Rate
	if written.IsZero() {
		key, other, written = "pace", "rate", class.Pace
	}
	entries, spans := make([]scheduleEntry, len(s.schedule)), 0
	for i, table := range s.schedule {
		r.refuse(table, fmt.Sprintf("a schedule moves the rate, or the pace where there is no rate; here write %s", key), other)
		if strings.HasSuffix(table.settings[key].Text(), "%") {
			r.refuse(table, "a schedule takes no percentage; write a rate such as 10mbit", key)
		}
		asks := &entries[i].asks
		if asks.Blocked = table.has(blockedKey); asks.Blocked {
			r.refuse(table, `has no effect beside rate = "drop"; remove one of the two`, "pace")
		}
		if !asks.Blocked && !read(r, table, key, &asks.Rate) || !table.has("when") {
			r.fail(table.at.Errorf(`schedule: needs a when and a %s, as in when = "Mon-Fri 09:00-17:00" and %[1]s = "5mbit"`, key))
		}
		if err := checkSameUnit(asks.Rate, written); err != nil {
			r.refuse(table, err.Error(), key)
		}
		entries[i].spans = r.readWhen(table.settings["when"])
		if spans += len(entries[i].spans); spans > maxScheduleSpans {
			r.fail(table.at.Errorf("schedule: more than %d spans in a week; join some", maxScheduleSpans))
		}
		if r.scheduleSpans += len(entries[i].spans); r.scheduleSpans > maxDirectionSpans {
			r.fail(table.at.Errorf("schedule: more than %d spans in all of a direction's schedules; give one to a parent class", maxDirectionSpans))
		}
		if r.err != nil {
			return
		}
	}
	class.Schedule = &Schedule{zone: r.zone, steps: stepsOf(entries)}
	for i, entry := range entries {
		if !entry.applies {
			r.warn(s.schedule[i].settings["when"].Errorf("never applies, since the first schedule that applies wins; move it up"))
		}
	}
}

func (r *resolver) readWhen(given setting) (spans []week.Span) {
	if len(given.Items) == 0 {
		given.Items = []string{""}
	}
	for _, item := range given.Items {
		if len(item) > maxScheduleSpans {
			r.fail(given.Errorf("is over %d bytes long; make it a list", maxScheduleSpans))
			break
		}
		more, err := week.Parse(item)
		if spans = append(spans, more...); err != nil {
			r.fail(given.Errorf("%w", err))
		}
		if r.err != nil || len(spans) > maxScheduleSpans {
			break
		}
	}
	return spans
}

// checkSameUnit checks a rate that is to take the place of another, if there is one.
func checkSameUnit(rate, written Rate) error {
	if !rate.IsZero() && !written.IsZero() && rate.Packets != written.Packets {
		return fmt.Errorf("%v does not count what the class's other rates count; give all in packets, or none", rate)
	}
	return nil
}

// stepsOf cuts the week wherever a span begins or ends, and gives each piece to the first entry that covers it.
func stepsOf(entries []scheduleEntry) []scheduleStep {
	edges := []time.Duration{0}
	for _, entry := range entries {
		for _, span := range entry.spans {
			edges = append(edges, span.From, (span.From+span.Length)%week.Length)
		}
	}
	slices.Sort(edges)
	edges = slices.Compact(edges)
	steps := make([]scheduleStep, len(edges))
	for i, entry := range entries {
		for _, span := range entry.spans {
			first, _ := slices.BinarySearch(edges, span.From)
			for n := 0; n < len(edges) && span.Contains(edges[(first+n)%len(edges)]); n++ {
				if step := &steps[(first+n)%len(edges)]; step.Span == (Span{}) {
					step.Span, entries[i].applies = entry.asks, true
				}
			}
		}
	}
	for i, edge := range edges {
		steps[i].from = edge
	}
	return slices.CompactFunc(steps, func(a, b scheduleStep) bool { return a.Span == b.Span })
}

// describe prints the week, a line for each day.
func (s *Schedule) describe(line lineWriter, written Span) {
	line("week", "by %s", describeZone(s.zone))
	for day, name := range week.DayNames {
		midnight := time.Duration(day) * week.Day
		var parts []string
		for i, step := range s.steps {
			if from, to := max(step.from-midnight, 0), min(s.end(i)-midnight, week.Day); from < to {
				parts = append(parts, fmt.Sprintf("%s-%s %v", clockText(from), clockText(to), cmp.Or(step.Span, written)))
			}
		}
		line(strings.ToUpper(name[:1])+name[1:3], "%s", strings.Join(parts, ", "))
	}
}

func clockText(at time.Duration) string {
	return strings.TrimSuffix(fmt.Sprintf("%02d:%02d:%02d", at/time.Hour, at/time.Minute%60, at/time.Second%60), ":00")
}

func describeZone(zone *time.Location) string {
	if zone == time.Local {
		return "the host's time"
	}
	return "the time in " + zone.String()
}

func parseZone(text string) (*time.Location, error) {
	zone, err := time.LoadLocation(text)
	if err != nil {
		return nil, fmt.Errorf(`%q is not a time zone; write its name with its capitals, as in "Europe/Berlin", "America/New_York" or "UTC"`, text)
	}
	return zone, nil
}
