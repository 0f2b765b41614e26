// Package week reads times of the week, such as "Mon-Fri 09:00-17:00".
package week

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A day and a week as a wall clock counts them.
const (
	Day    = 24 * time.Hour
	Length = 7 * Day
)

// Span is a stretch of the week as a wall clock shows it, from Monday 00:00. It may run on past Sunday.
type Span struct{ From, Length time.Duration }

// Contains reports whether a time of the week is in the span.
func (s Span) Contains(at time.Duration) bool { return (at-s.From+Length)%Length < s.Length }

var (
	// DayNames begin with Monday.
	DayNames  = []string{"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"}
	everyDay  = []int{0, 1, 2, 3, 4, 5, 6}
	dayGroups = map[string][]int{"weekday": everyDay[:5], "weekend": everyDay[5:], "daily": everyDay, "everyday": everyDay}

	whenSpelling = strings.NewReplacer("–", "-", "—", "-", "−", "-", "..", "-", "a.m.", "am", "p.m.", "pm", "every day", "daily", "always", "daily", "noon", "12pm", "midnight", "12am")
	whenToken    = regexp.MustCompile(`\d[\d:.]*(?:\s*[ap]m\b)?|\pL+\.?|[^\s\p{Z},;&]`)
	timeOfDay    = regexp.MustCompile(`^(\d\d?)(?:[:.]?(\d\d)(?::(\d\d))?)?\s*([ap]m)?$`)
)

// whenGroup is some days, and the times that hold on each of them.
type whenGroup struct {
	days  []int
	times []Span // as on a Monday
}

// Parse reads days, times or both, as in "Mon-Fri 09:00-17:00", or several such, as in "Mon-Fri 9am-5pm, Sat 10-14".
func Parse(text string) (spans []Span, err error) {
	groups, err := parseWhenGroups(whenWords(text))
	if err != nil {
		return nil, fmt.Errorf("%q: %w", text, err)
	}
	for _, g := range groups {
		if g.days == nil {
			g.days = everyDay
		}
		if g.times == nil {
			g.times = []Span{{0, Day}}
		}
		for _, day := range slices.Compact(slices.Sorted(slices.Values(g.days))) {
			for _, t := range g.times {
				spans = append(spans, Span{time.Duration(day)*Day + t.From, t.Length})
			}
		}
	}
	return spans, nil
}

func whenWords(text string) (words []string) {
	for _, word := range whenToken.FindAllString(whenSpelling.Replace(strings.ToLower(text)), -1) {
		switch word {
		case "and", "from", "on", "every":
		case "to", "until", "till", "through", "thru":
			words = append(words, "-")
		default:
			words = append(words, word)
		}
	}
	return words
}

func parseWhenGroups(words []string) ([]whenGroup, error) {
	const example = `write days, times or both, as in "Mon-Fri 09:00-17:00"`
	if len(words) == 0 {
		return nil, errors.New("says nothing; " + example)
	}
	isTime := func(word string) bool { return word[0] >= '0' && word[0] <= '9' }
	groups, timesFirst := make([]whenGroup, 1), isTime(words[0])
	for len(words) > 0 {
		first, last := words[0], ""
		if words = words[1:]; len(words) > 1 && words[0] == "-" {
			last, words = words[1], words[2:]
		}
		g := &groups[len(groups)-1]
		if isTime(first) == timesFirst && g.days != nil && g.times != nil {
			groups = append(groups, whenGroup{})
			g = &groups[len(groups)-1]
		}
		switch {
		case !isTime(first):
			days, err := parseDays(first, last)
			if err != nil {
				return nil, fmt.Errorf("%w; %s", err, example)
			}
			g.days = append(g.days, days...)
		case last == "":
			return nil, fmt.Errorf("%s has no end; %s", first, example)
		case !isTime(last):
			return nil, errors.New(`a span lasts at most a day; list its parts, as in ["Fri 18:00-24:00", "Sat-Sun"]`)
		default:
			span, err := parseTimes(first, last)
			if err != nil {
				return nil, err
			}
			g.times = append(g.times, span)
		}
	}
	return groups, nil
}

// parseDays reads one word, or with last a range, which may run on past Sunday.
func parseDays(first, last string) ([]int, error) {
	if group := dayGroups[strings.TrimSuffix(first, "s")]; group != nil && last == "" {
		return group, nil
	}
	from, err := parseDay(first)
	to := from
	if err == nil && last != "" {
		to, err = parseDay(last)
	}
	days := []int{from}
	for day := from; err == nil && day != to; days = append(days, day) {
		day = (day + 1) % len(DayNames)
	}
	return days, err
}

func parseDay(word string) (int, error) {
	stem := strings.TrimSuffix(strings.TrimSuffix(word, "."), "s")
	day := slices.IndexFunc(DayNames, func(name string) bool { return len(stem) >= 2 && strings.HasPrefix(name, stem) })
	if day < 0 {
		return 0, fmt.Errorf("%q is not a day in English", word)
	}
	return day, nil
}

// parseTimes reads a span of one day. One that does not end after it begins ends on the next.
func parseTimes(first, last string) (Span, error) {
	from, fromErr := parseTimeOfDay(first)
	to, toErr := parseTimeOfDay(last)
	if err := errors.Join(fromErr, toErr); err != nil {
		return Span{}, fmt.Errorf("%s-%s is not a span of time; write it as in 09:00-17:00 or 9am-5pm", first, last)
	}
	// "9-5" and "1-5pm" hardly mean what a 24-hour clock would make of them.
	isVague := func(word string, at time.Duration) bool {
		return word[0] != '0' && strings.Index(word, ":") != 2 && !strings.HasSuffix(word, "m") && at < 13*time.Hour
	}
	if isVague(last, to) && to < from && from < 13*time.Hour || isVague(first, from) && strings.HasSuffix(last, "pm") {
		return Span{}, fmt.Errorf("%s-%s could be morning or evening; write it as in 09:00-17:00 or 9am-5pm", first, last)
	}
	if from %= Day; to <= from {
		to += Day
	}
	return Span{from, to - from}, nil
}

func parseTimeOfDay(word string) (time.Duration, error) {
	parts := timeOfDay.FindStringSubmatch(word)
	if parts == nil {
		return 0, strconv.ErrSyntax
	}
	var numbers [3]int
	for i := range numbers {
		numbers[i], _ = strconv.Atoi(parts[1+i]) // zero if left out
	}
	hour, minute, second, half := numbers[0], numbers[1], numbers[2], parts[4]
	switch {
	case half == "":
	case hour < 1 || hour > 12:
		return 0, strconv.ErrRange
	case half == "am":
		hour %= 12
	default:
		hour = hour%12 + 12
	}
	at := time.Duration(hour*3600+minute*60+second) * time.Second
	if minute > 59 || second > 59 || at > Day {
		return 0, strconv.ErrRange
	}
	return at, nil
}
