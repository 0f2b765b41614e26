package format

import (
	"strings"
	"testing"
	"time"
)

func TestQuantitiesKeepThreeDigits(t *testing.T) {
	for want, got := range map[string]string{
		"0": Number(0, 4), "0.193": Number(0.1934, 4), "0.0012": Number(0.00123, 4), "100": Number(99.96, 4), "2706": Number(2706.2, 4),
		"2 kB": Bytes(2000), "1.00 MB": Bytes(999_600), "12.5 bit/s": BitRate(12.5), "1.00 s": Duration(999_700 * time.Microsecond), "10 min": Duration(600 * time.Second),
		"1,234 (12.3%)": Share(1234, 10_000), "1 (<0.1%)": Share(1, 10_000), "9,999 (>99.9%)": Share(9999, 10_000),
		"0bit": ShortBitRate(0), "999bit": ShortBitRate(999), "1.00kbit": ShortBitRate(999.6), "10.0Mbit": ShortBitRate(9.999e6), "1.00Gbit": ShortBitRate(999.9e6),
		"-1.46KiB": ShortBytes(-1500), "0.98KiB": ShortBytes(1000), "999999": ShortCount(999_999), "1.23M": ShortCount(1_234_567),
		"48µs": ShortDuration(48400), "1.50s": ShortDuration(1500 * time.Millisecond), "2.00kpps": ShortPacketRate(2000),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTablesLineUpOnATerminal(t *testing.T) {
	rows := [][]string{{"class", "n"}, {"日本語-1", "\x1b[1m10\x1b[m"}, {"a", ""}}
	lines := func(t Table) string { return strings.Join(t.Lines(), "\n") }
	for want, got := range map[string]string{
		"class      n\n日本語-1  \x1b[1m10\x1b[m\na":       lines(Table{Rows: rows, Labels: 1}),
		"class        n\n日本語-1    \x1b[1m10\x1b[m\na":   lines(Table{Rows: rows, Labels: 1, MinWidths: []int{0, 4}}),
		"class     n\n日本語-1 \x1b[1m10\x1b[m\na":         lines(Table{Rows: rows, Labels: 1, MaxWidth: 11}),
		"class  n\n日…1  \x1b[1m10\x1b[m\na":             lines(Table{Rows: rows, Labels: 1, MaxWidth: 8}),
		"| class | n |\n| ----- | - |\n| a     |   |\n": Table{Rows: [][]string{rows[0], rows[2]}, Labels: 2}.Markdown(),
	} {
		if got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}
