package policy

import "bytes"

// No key of ours has a third as many dots.
const maxKeyDots = 32

// findLongKey returns the offset of a key with more than maxKeyDots. The TOML parser
// takes hundreds of bytes for each part of a key before it lets us see any.
func findLongKey(text []byte) (offset int, found bool) {
	for dots := 0; offset < len(text); offset++ {
		switch text[offset] {
		case '.':
			if dots++; dots > maxKeyDots {
				return offset, true
			}
		case '\n', ',', '=':
			dots = 0
		case '#':
			comment, _, _ := bytes.Cut(text[offset+1:], []byte("\n"))
			offset += len(comment)
		case '"', '\'':
			offset += stringLength(text[offset:]) - 1
		}
	}
	return 0, false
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
