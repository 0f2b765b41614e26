package top

import (
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"

	"sluice/internal/daemon/api"
	"sluice/internal/format"
	"sluice/internal/ui/statusview"
)

// longestSearch is in bytes, and more than a path needs.
const longestSearch = 256

// orders are those that a key steps through.
var orders = []api.Order{api.Outline, api.ByRate, api.ByOffered, api.ByBacklog, api.ByDelay, api.ByDrops, api.ByQuota, api.ByName}

var sortColumns = map[api.Order]statusview.Column{
	api.ByRate: statusview.Achieved, api.ByOffered: statusview.Offered, api.ByBacklog: statusview.Backlog,
	api.ByDelay: statusview.P99, api.ByDrops: statusview.Dropped, api.ByQuota: statusview.Quota,
}

// list is how the user has searched, sorted and scrolled the classes or the interfaces.
type list struct {
	search       string
	order        api.Order
	reverse      bool
	cursor, skip int
	pointing     bool // the cursor is shown
}

// isList reports whether the rows are no longer an outline.
func (l *list) isList() bool { return l.search != "" || l.order != api.Outline }

func (l *list) query(most int) api.Query {
	return api.Query{Search: l.search, Order: l.order, Reverse: l.reverse, Skip: l.skip, Most: max(most, 1)}
}

func (l *list) sort(by int) {
	l.order = orders[(slices.Index(orders, l.order)+by+len(orders))%len(orders)]
	l.reverse, l.cursor, l.skip = false, 0, 0
}

func (l *list) find(search string) {
	if len(search) <= longestSearch {
		l.search, l.cursor, l.skip, l.pointing = search, 0, 0, search != ""
	}
}

func (l *list) erase() {
	_, last := utf8.DecodeLastRuneInString(l.search)
	l.find(l.search[:len(l.search)-last])
}

// move moves the cursor among so many rows, of which a page is on the screen.
func (l *list) move(by, rows, page int) {
	l.cursor = max(min(l.cursor+by, rows-1), 0)
	l.skip = max(min(l.skip, l.cursor, rows-page), l.cursor-max(page, 1)+1, 0)
}

// extent says which part of a list is shown, or is empty if all of it is.
func extent(s api.Selection, shown int, things string) string {
	text := fmt.Sprintf("%d of %d %s", shown, s.Classes, things)
	switch {
	case shown == s.Classes:
		return ""
	case s.Order == api.Outline || shown == s.Matching || shown == 0:
		return text
	case s.Matching < s.Classes:
		things = "found"
	}
	return fmt.Sprintf("%d-%d of %d %s", s.Skipped+1, s.Skipped+shown, s.Matching, things)
}

// highlight marks the line at a place, or the nearest while the rows for it are on their way.
func highlight(lines []string, place, width int) {
	if len(lines) > 0 {
		place = min(max(place, 0), len(lines)-1)
		lines[place] = inverse(format.Pad(ansi.Strip(lines[place]), width))
	}
}
