package metrics

import (
	"cmp"
	"slices"
	"strings"

	"sluice/internal/daemon/api"
)

// row is the series of one class.
type row struct {
	name      string
	isParent  bool // a slash after its name then tells it from the leaf for its leftovers
	listed    bool
	seen      *tally // nil until it has counted something
	corrected *tally // nil for as long as what was seen can be shown
	queued    backlog
	settings  settings
}

type backlog struct{ packets, bytes int64 }

var nothing tally

func (r *row) shown() *tally { return cmp.Or(r.corrected, r.seen, &nothing) }

// count credits the row with what the class has gained, if that fits within the available growth. It returns what is left of that.
func (r *row) count(c *api.Class, available tally) tally {
	now, before := tallyOf(c), cmp.Or(r.seen, &nothing)
	if r.queued = (backlog{c.Packets.Queued, c.Bytes.Queued}); now == *before {
		return available
	}
	gain, grew := now.minus(*before)
	left, fitted := available.minus(gain)
	switch credited := grew && fitted; {
	case !credited:
		r.corrected, left = new(*r.shown()), available
	case r.corrected != nil:
		r.corrected.add(gain)
	}
	if r.seen == nil {
		r.seen = new(tally)
	}
	*r.seen = now
	return left
}

// rowSet is the leaves or the parents of a direction. Those that were removed stay until their room is needed.
type rowSet struct {
	byName map[string]*row
	rows   []*row
	listed int
}

func (s *rowSet) begin() {
	s.rows = slices.DeleteFunc(slices.Clone(s.rows), func(r *row) bool { return s.byName[r.name] != r })
	for _, r := range s.rows {
		r.listed, r.queued = false, backlog{}
	}
	s.listed = 0
}

func (s *rowSet) list(c *api.Class) *row {
	r := s.byName[c.Name]
	if r == nil {
		r = &row{name: strings.Clone(c.Name), isParent: !c.Leaf} // the policy's may be part of a whole file
		s.byName[r.name], s.rows = r, append(s.rows, r)
	}
	r.listed = true
	s.listed++
	return r
}

// end forgets the oldest of the removed classes, until at most so many rows are left.
func (s *rowSet) end(most int) {
	s.rows = slices.DeleteFunc(s.rows, func(r *row) bool {
		forgotten := !r.listed && len(s.byName) > most
		if forgotten {
			delete(s.byName, r.name)
		}
		return forgotten
	})
}
