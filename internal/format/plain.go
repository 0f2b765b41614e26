package format

import (
	"fmt"
	"io"
	"strconv"
	"unicode"
	"unicode/utf8"
)

// Plain spells out whatever a terminal would obey rather than show: control codes, line
// ends, marks that turn the direction of writing, and bytes that are not UTF-8.
func Plain(text string) string { return string(appendPlain(nil, text, false)) }

// PlainWriter makes all that is written to it [Plain], apart from newlines and tabs.
// JSON keeps its meaning, since the escapes for what an encoder leaves raw are JSON's too.
type PlainWriter struct {
	To io.Writer
}

// Write needs whole characters, and writes once for each call.
func (w PlainWriter) Write(text []byte) (int, error) {
	if _, err := w.To.Write(appendPlain(make([]byte, 0, len(text)), string(text), true)); err != nil {
		return 0, err
	}
	return len(text), nil
}

func appendPlain(plain []byte, text string, keepLayout bool) []byte {
	for text != "" {
		c, size := utf8.DecodeRuneInString(text)
		switch {
		case keepLayout && (c == '\n' || c == '\t'):
			plain = append(plain, byte(c))
		case c < ' ' || c == utf8.RuneError && size == 1:
			quoted := strconv.Quote(text[:1])
			plain = append(plain, quoted[1:len(quoted)-1]...)
		// Joiners are part of words and emoji, and nothing beyond the basic plane is obeyed.
		case unicode.IsGraphic(c) || unicode.Is(unicode.Join_Control, c) || c > 0xffff:
			plain = append(plain, text[:size]...)
		default:
			plain = fmt.Appendf(plain, `\u%04x`, c)
		}
		text = text[size:]
	}
	return plain
}
