package statusview

import (
	"cmp"
	"slices"

	"sluice/internal/daemon/api"
)

// SetBy is the column that says what chose each rate.
var SetBy = Column{"SET BY", func(c *api.Class) string { return Plain(cmp.Or(c.RateSetBy, "policy")) }}

// IsMoved reports whether a controller has set the row's rate.
func (r Row) IsMoved() bool { return SetBy.Cell(r.Class) != "policy" }

// controlled has a table of the rows whose rate is not as written, if there are any.
func controlled(rows []Row) []string {
	rows = slices.DeleteFunc(slices.Clone(rows), func(r Row) bool { return !r.IsMoved() })
	if len(rows) == 0 {
		return nil
	}
	for i := range rows {
		if rows[i].Depth > 0 {
			rows[i].Label = Plain(rows[i].Name) // without its parent, it hangs from nothing
		}
	}
	return append(Table("RATES", rows, []Column{Set, SetBy}, pageWidth).Lines(), "")
}
