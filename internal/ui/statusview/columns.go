package statusview

import (
	"sluice/internal/daemon/api"
	"sluice/internal/format"
	"sluice/shaper"
)

// Column is one figure of every class.
type Column struct {
	Title string
	Cell  func(*api.Class) string
}

// The columns that describe a class now, and its marks and drops so far.
var (
	Set      = Column{"SET", setCell}
	Offered  = Column{"OFFERED", func(c *api.Class) string { return rateLike(Ceiling(c), c.Offered) }}
	Achieved = Column{"ACHIEVED", func(c *api.Class) string { return rateLike(Ceiling(c), c.Achieved) }}
	Tokens   = Column{"TOKENS", tokensCell}
	Backlog  = Column{"BACKLOG", func(c *api.Class) string { return format.ShortBytes(c.Bytes.Queued) }}
	Median   = Column{"MEDIAN", func(c *api.Class) string { median, _ := delayCells(c); return median }}
	P99      = Column{"P99", func(c *api.Class) string { _, p99 := delayCells(c); return p99 }}
	Marked   = Column{"MARKED", func(c *api.Class) string { return format.ShortCount(c.Packets.Marked) }}
	ECN      = Column{"ECN", func(c *api.Class) string { return format.ShortCount(c.ECNMarked) }}
	Dropped  = Column{"DROPPED", func(c *api.Class) string { return format.ShortCount(c.Packets.Dropped) }}

	sent = Column{"SENT", func(c *api.Class) string { return format.ShortCount(c.Packets.Sent) }}
)

// Reasons returns a column for each reason for a drop. Those that most policies never give appear with their first drop.
func Reasons(total *api.Drops) (columns []Column) {
	for _, why := range api.DropReasons {
		if why.Reason <= shaper.AQM || *why.In(total) > 0 {
			columns = append(columns, Column{why.String(), func(c *api.Class) string { return format.ShortCount(*why.In(&c.Drops)) }})
		}
	}
	return columns
}

// Table has a row of titles, and then one for each class.
func Table(corner string, rows []Row, columns []Column, width int) format.Table {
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
	return format.Table{Rows: cells, Labels: 1, MaxWidth: width}
}

func setCell(c *api.Class) string {
	switch ceiling := Ceiling(c); {
	case c.Exempt:
		return "exempt"
	case c.Blocked:
		return "drop"
	case c.Quota != nil && c.Quota.UsedUp && c.Quota.Drops:
		return "cut off"
	case ceiling != nil:
		return rateLike(ceiling, *ceiling)
	case c.Guarantee != nil:
		return "≥" + rateLike(c.Guarantee, *c.Guarantee)
	}
	return absent
}

func tokensCell(c *api.Class) string {
	switch {
	case c.Addresses != nil:
		return format.ShortCount(int64(*c.Addresses)) + " addr"
	case c.Tokens == nil:
		return absent
	case c.Rate.PacketsPerSecond > 0:
		return format.ShortCount(*c.Tokens) + "pkt"
	}
	return format.ShortBytes(*c.Tokens)
}

func delayCells(c *api.Class) (median, p99 string) {
	if c.Delay == nil {
		return absent, absent
	}
	return format.ShortDuration(c.Delay.Median), format.ShortDuration(c.Delay.P99)
}
