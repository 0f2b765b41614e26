package policy

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"sluice/internal/sheet"
)

// column is what a column of a list of subscribers holds.
type column int

const (
	downloadColumn column = iota // these four index a plan
	uploadColumn
	downloadMinColumn
	uploadMinColumn
	nameColumn
	addressesColumn // the only one that may repeat
	parentColumn
	otherColumn
)

var (
	columnNames         = []string{"download", "upload", "download_min", "upload_min", "name", "addresses", "parent"}
	libreQoSColumnNames = []string{"Download Max Mbps", "Upload Max Mbps", "Download Min Mbps", "Upload Min Mbps", "Circuit ID", "IPv4 or IPv6", "Parent Node"}
	requiredColumns     = []column{nameColumn, addressesColumn, downloadColumn, uploadColumn}

	// By a heading's letters and digits alone.
	textColumns = map[string]column{
		"name": nameColumn, "circuitid": nameColumn, "parent": parentColumn, "parentnode": parentColumn,
		"addresses": addressesColumn, "address": addressesColumn, "ipv4": addressesColumn, "ipv6": addressesColumn,
	}
	punctuation = regexp.MustCompile(`[^\pL\d]+`)
	rateHeading = regexp.MustCompile(`(?i)^(?:(min|max)(?:imum)?[ _.-]*)?(download|upload)[ _.-]*(?:(min|max)(?:imum)?)?[ _.,-]*[(\[]?(?:in )?([^)\]]*)[)\]]?$`)
)

// heading is one cell of the header.
type heading struct {
	column column
	unit   string // of the numbers below it that have none
}

func lettersOf(cell string) string { return punctuation.ReplaceAllString(strings.ToLower(cell), "") }

func parseHeading(cell string) heading {
	const longest = 64
	if cell == "" || len(cell) > longest {
		return heading{column: otherColumn}
	}
	if known, ok := textColumns[lettersOf(cell)]; ok {
		return heading{column: known}
	}
	parts := rateHeading.FindStringSubmatch(cell)
	if parts == nil || parts[4] != "" && !rateUnitPattern.MatchString(withoutSpaces(parts[4])) {
		return heading{column: otherColumn}
	}
	h := heading{downloadColumn, withoutSpaces(parts[4])}
	if strings.EqualFold(parts[2], "upload") {
		h.column = uploadColumn
	}
	if strings.EqualFold(parts[1]+parts[3], "min") {
		h.column += downloadMinColumn
	}
	// Headings come in any case, and no provider sells megabytes a second.
	if prefix, ok := strings.CutSuffix(strings.ToLower(h.unit), "bps"); ok && caseIsLost(h.unit) {
		h.unit = prefix + "bit"
	}
	return h
}

// isHeader is content with two columns, so that a message can name those that are missing.
func isHeader(cells []string) bool {
	known := 0
	for _, cell := range cells {
		if parseHeading(cell).column != otherColumn {
			known++
		}
	}
	return known >= 2
}

func (r *listReader) readHeader() error {
	has := func(c column) bool {
		return slices.ContainsFunc(r.headings, func(h heading) bool { return h.column == c })
	}
	r.libreQoS = slices.ContainsFunc(r.Header, func(cell string) bool { return lettersOf(cell) == "circuitid" })
	for i, cell := range r.Header {
		h := parseHeading(cell)
		if h.column < otherColumn && h.column != addressesColumn && has(h.column) {
			return r.cellErrorf(i, "an earlier column already gives the %s; remove or rename one", columnNames[h.column])
		}
		if r.headings = append(r.headings, h); h.column != otherColumn {
			r.known = append(r.known, i)
		}
		if len(r.known) > maxKnownColumns {
			return r.cellErrorf(i, "more than %d columns are to be read; put a subscriber's addresses in one cell", maxKnownColumns)
		}
	}
	for c, name := range columnNames {
		if has(column(c)) {
			continue
		}
		mistyped := slices.IndexFunc(r.Header, func(cell string) bool {
			return len(cell) < 2*len(name) && isMistyped(lettersOf(cell), lettersOf(name)) && parseHeading(cell).column == otherColumn
		})
		switch required := slices.Contains(requiredColumns, column(c)); {
		case required && mistyped >= 0:
			return r.cellErrorf(mistyped, "is not known; did you mean %q?", name)
		case required:
			return fmt.Errorf("%s: row %d: the header has no column %q; it needs name, addresses, download and upload", r.file, r.Row, r.columnName(column(c)))
		case mistyped >= 0:
			r.warn(r.cellErrorf(mistyped, "is not read; did you mean %q?", name))
		}
	}
	return nil
}

// isMistyped allows one wrong letter in five, or two neighbours that have changed places.
func isMistyped(word, meant string) bool {
	for i := range len(meant) - 1 {
		if word == meant[:i]+meant[i+1:i+2]+meant[i:i+1]+meant[i+2:] {
			return true
		}
	}
	return levenshtein.ComputeDistance(word, meant) <= len(meant)/5
}

func (l *subscriberList) columnName(c column) string {
	if l.libreQoS {
		return libreQoSColumnNames[c]
	}
	return columnNames[c]
}

func (l *subscriberList) errorf(row int, c column, format string, args ...any) error {
	return position{}.errorf("%s: row %d, column %s: %w", l.file, row, l.columnName(c), fmt.Errorf(format, args...))
}

// cellErrorf is about a cell of the row that is being read.
func (r *listReader) cellErrorf(cell int, format string, args ...any) error {
	name := sheet.Letter(cell)
	if cell < len(r.Header) {
		name += fmt.Sprintf(" (%.64q)", r.Header[cell])
	}
	return position{}.errorf("%s: row %d, column %s: %w", r.file, r.Row, name, fmt.Errorf(format, args...))
}
