package exec

import (
	"regexp"

	"sluice/internal/offline/output"
)

var summaryFile = output.Kind{Name: "a summary written by --summary", Begins: regexp.MustCompile(`^\{\n  "name": ".*",\n  "command": \[`).Match}

// CheckSummaryFile refuses a SummaryFile that must be kept. It looks with the caller's rights.
func (o Options) CheckSummaryFile() error {
	c, err := findCaller(false)
	if err != nil {
		return err
	}
	path := o.SummaryFile
	if path == output.Standard { // here it is a name like any other
		path = "./" + path
	}
	return c.withFiles(func() error { return summaryFile.Check(path, o.Request.ConfigFile) })
}
