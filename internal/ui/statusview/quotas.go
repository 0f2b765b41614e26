package statusview

import (
	"fmt"
	"strings"

	"sluice/internal/daemon/api"
	"sluice/internal/format"
)

const mostQuotaAddresses = 5 // for each class

// Quota is the column that says how much of each quota is used.
var Quota = Column{"QUOTA", quotaCell}

// HasQuota reports whether the row's class has one.
func (r Row) HasQuota() bool { return r.Quota != nil }

func quotaCell(c *api.Class) string {
	switch q := c.Quota; {
	case q == nil:
		return absent
	case q.Each != nil && q.Each.UsedUp > 0:
		return fmt.Sprintf("%d used up", q.Each.UsedUp)
	case q.UsedUp:
		return "used up"
	default:
		return fmt.Sprintf("%d%% of %s", int(100*q.UsedShare()), strings.ReplaceAll(format.Bytes(q.Bytes), " ", ""))
	}
}

// quotas has a table of the rows that have a quota, if there are any.
func quotas(rows []Row) []string {
	cells := [][]string{{"QUOTAS", "SIZE", "USED", "LEFT", "RENEWS"}}
	for _, row := range rows {
		q := row.Quota
		if q == nil {
			continue
		}
		label, size, renews := Plain(row.Name), format.Bytes(q.Bytes), q.Renews.Format("2006-01-02 15:04 -07:00")
		if row.Depth == 0 {
			label = row.Label
		}
		if q.Each == nil {
			cells = append(cells, []string{label, size, format.Bytes(q.UsedBytes), left(q, q.UsedBytes), renews})
			continue
		}
		cells = append(cells, []string{label, size + " each", format.Bytes(q.UsedBytes), fmt.Sprintf("%d of %d", q.Each.Addresses-q.Each.UsedUp, q.Each.Addresses), renews})
		for _, a := range q.Each.Heaviest[:min(len(q.Each.Heaviest), mostQuotaAddresses)] {
			cells = append(cells, []string{"  " + Plain(a.Address), "", format.Bytes(a.UsedBytes), left(q, a.UsedBytes), ""})
		}
	}
	if len(cells) == 1 {
		return nil
	}
	return append(format.Table{Rows: cells, Labels: 1, MaxWidth: pageWidth}.Lines(), "")
}

func left(q *api.Quota, usedBytes int64) string {
	if usedBytes >= q.Bytes {
		return "used up"
	}
	return format.Bytes(q.Bytes - usedBytes)
}
