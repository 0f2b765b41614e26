package format

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"
)

func TestPlain(t *testing.T) {
	for text, want := range map[string]string{
		"a\x1b[2J\a\r\n\t":            `a\x1b[2J\a\r\n\t`,
		"\u009b2J \x9b2J \x7f":        `\u009b2J \x9b2J \u007f`,
		"\u202eexe\u2066\u2028":       `\u202eexe\u2066\u2028`,
		`Café "北" C:\x`:               `Café "北" C:\x`,
		"می\u200cرود 👩\u200d💻 \ufffd": "می\u200cرود 👩\u200d💻 \ufffd",
	} {
		if got := Plain(text); got != want || Plain(got) != got {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}

func TestJSONKeepsItsMeaningThroughAPlainWriter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.StringOf(rapid.OneOf(rapid.Rune(), rapid.RuneFrom(nil, unicode.Cc, unicode.Cf))).Draw(t, "text")
		var written strings.Builder
		if err := json.NewEncoder(PlainWriter{&written}).Encode(want); err != nil {
			t.Fatal(err)
		}
		line, got := strings.TrimSuffix(written.String(), "\n"), ""
		obeyed := strings.ContainsFunc(line, func(c rune) bool { return unicode.In(c, unicode.Cc, unicode.Bidi_Control) })
		if err := json.Unmarshal([]byte(line), &got); err != nil || got != want || obeyed {
			t.Fatalf("%q is written as %q: %v", want, line, err)
		}
	})
}
