package statusview

import "sluice/internal/daemon/control"

// Column is one figure of every class.
type Column struct {
	Title string
	Cell  func(*control.Class) string
}

// The columns that describe a class now, and its marks and drops so far.
var (
	Set      = Column{"SET", setCell}
	Offered  = Column{"OFFERED", func(c *control.Class) string { return rateLike(Ceiling(c), c.Offered) }}
	Achieved = Column{"ACHIEVED", func(c *control.Class) string { return rateLike(Ceiling(c), c.Achieved) }}
	Tokens   = Column{"TOKENS", tokensCell}
	Backlog  = Column{"BACKLOG", func(c *control.Class) string { return size(c.Bytes.Queued) }}
	Median   = Column{"MEDIAN", func(c *control.Class) string { median, _ := delayCells(c); return median }}
	P99      = Column{"P99", func(c *control.Class) string { _, p99 := delayCells(c); return p99 }}
	Marked   = Column{"MARKED", func(c *control.Class) string { return count(c.Packets.Marked) }}
	ECN      = Column{"ECN", func(c *control.Class) string { return count(c.ECNMarked) }}
	Dropped  = Column{"DROPPED", func(c *control.Class) string { return count(c.Packets.Dropped) }}

	Reasons = []Column{
		{"profile", func(c *control.Class) string { return count(c.Drops.Profile) }},
		{"full", func(c *control.Class) string { return count(c.Drops.Full) }},
		{"evicted", func(c *control.Class) string { return count(c.Drops.Evicted) }},
		{"aqm", func(c *control.Class) string { return count(c.Drops.AQM) }},
	}

	sent = Column{"SENT", func(c *control.Class) string { return count(c.Packets.Sent) }}
)

// Cells returns a row of titles, and then the cells of each class.
func Cells(corner string, rows []Row, columns []Column) [][]string {
	cells := [][]string{{corner}}
	for _, row := range rows {
		cells = append(cells, []string{row.Label})
	}
	for _, column := range columns {
		cells[0] = append(cells[0], column.Title)
		for i, row := range rows {
			cells[1+i] = append(cells[1+i], column.Cell(row.Class))
		}
	}
	return cells
}

func setCell(c *control.Class) string {
	switch ceiling := Ceiling(c); {
	case c.Exempt:
		return "exempt"
	case ceiling != nil:
		return rateLike(ceiling, *ceiling)
	case c.Guarantee != nil:
		return "≥" + rateLike(c.Guarantee, *c.Guarantee)
	}
	return absent
}

func tokensCell(c *control.Class) string {
	switch {
	case c.Addresses != nil:
		return count(int64(*c.Addresses)) + " addr"
	case c.Tokens == nil:
		return absent
	case c.Rate.PacketsPerSecond > 0:
		return count(*c.Tokens) + "pkt"
	}
	return size(*c.Tokens)
}

func delayCells(c *control.Class) (median, p99 string) {
	if c.Delay == nil {
		return absent, absent
	}
	return Time(c.Delay.Median), Time(c.Delay.P99)
}
