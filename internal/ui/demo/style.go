package demo

import (
	"io"
	"os"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"
)

var (
	bold   = ansi.Style{}.Bold().Styled
	faint  = ansi.Style{}.Faint().Styled
	cyan   = ansi.Style{}.ForegroundColor(ansi.Cyan).Styled
	yellow = ansi.Style{}.ForegroundColor(ansi.Yellow).Styled
)

// showsStyles reports whether out is a terminal that can show colours to a user who wants them.
func showsStyles(out io.Writer) bool {
	file, isFile := out.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && enableEscapes(file)
}
