package document

import (
	"bytes"
	"fmt"
)

const (
	maxKeyDots = 32 // no key of ours has a third as many
	// MaxValues bounds the keys, tables and items of lists in one file.
	MaxValues = 2_000_000
)

// checkSize returns the offset at which a file has too long a key, or too many keys, tables and items
// of lists. The TOML parser takes hundreds of bytes for each before it lets us see any.
func checkSize(text []byte) (offset int, err error) {
	for dots, values := 0, 0; offset < len(text); offset++ {
		switch text[offset] {
		case '.':
			dots, values = dots+1, values+1
		case ',', '=':
			dots, values = 0, values+1
		case '[', '{':
			values++
		case '\n':
			dots = 0
		case '#':
			comment, _, _ := bytes.Cut(text[offset+1:], []byte("\n"))
			offset += len(comment)
		case '"', '\'':
			quoted := text[offset:][:stringLength(text[offset:])]
			offset, values = offset+len(quoted)-1, values+bytes.Count(quoted, []byte(",")) // a list may be one string
		}
		switch {
		case dots > maxKeyDots:
			return offset, fmt.Errorf("not valid TOML: more than %d dots in one key or unquoted value", maxKeyDots)
		case values > MaxValues:
			return offset, fmt.Errorf(`more than %d keys, tables and items of lists in one file; join items into ranges, as in "5060-5061" or "192.0.2.0/24"`, MaxValues)
		}
	}
	return 0, nil
}

// stringLength measures the TOML string that text begins with, quotes and all.
func stringLength(text []byte) int {
	quote, delimiter := text[0], text[:1]
	if len(text) > 2 && text[1] == quote && text[2] == quote {
		delimiter = text[:3]
	}
	for i := len(delimiter); i < len(text); i++ {
		switch {
		case text[i] == '\\' && quote == '"':
			i++
		case text[i] == '\n' && len(delimiter) == 1: // never closed, as the parser will say
			return i
		case bytes.HasPrefix(text[i:], delimiter):
			// Quotes that follow belong to the string.
			return len(text) - len(bytes.TrimLeft(text[i:], string(quote)))
		}
	}
	return len(text)
}
