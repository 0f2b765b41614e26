package format

import "strings"

// ErrorLine is the line with which a command fails. It keeps joined errors on one line, so that a newline in a name cannot forge another.
func ErrorLine(err error) string {
	return "sluice: " + Plain(strings.ReplaceAll(err.Error(), "\n", "; ")) + "\n"
}
