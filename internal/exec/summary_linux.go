package exec

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"regexp"
	"time"

	"sluice/internal/daemon/api"
	"sluice/internal/format"
	"sluice/internal/offline/output"
)

// summary is what --summary saves. Its directions are those of "sluice status --json".
type summary struct {
	Name       string         `json:"name"`
	Command    []string       `json:"command"`
	ExitStatus int            `json:"exit_status"`
	Duration   time.Duration  `json:"duration_ns"`
	Egress     *api.Direction `json:"egress,omitempty"`
	Ingress    *api.Direction `json:"ingress,omitempty"`
}

func (r *run) summarise(exitStatus int, ranFor time.Duration, link api.Status) summary {
	return summary{r.Name, r.Args, exitStatus, ranFor, link.Egress, link.Ingress}
}

func (s summary) isEmpty() bool { return packets(s.Egress).In+packets(s.Ingress).In == 0 }

func (s summary) String() string {
	return fmt.Sprintf("sluice: %s ended with status %d after %s\n", s.Name, s.ExitStatus, format.Duration(s.Duration)) +
		describe("sent", s.Egress) + describe("received", s.Ingress)
}

func describe(verb string, d *api.Direction) string {
	if d == nil {
		return ""
	}
	passed := func(c api.Counts) int64 { return c.Sent + c.Marked + c.Bypassed }
	line := fmt.Sprintf("sluice: %s %s in %s packets; dropped %s", verb, format.Bytes(passed(d.Bytes)), format.Count(passed(d.Packets)),
		format.Share(d.Packets.Dropped, d.Packets.In))
	if d.Packets.Marked > 0 {
		line += ", marked " + format.Share(d.Packets.Marked, d.Packets.In)
	}
	if lost := int64(d.KernelDrops + d.WriteErrors); lost > 0 {
		line += fmt.Sprintf(", and the kernel %s more", format.Count(lost))
	}
	return line + "\n"
}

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

// createSummaryFile comes before the command, so that a wrong path costs no run. The file is nil if none is wanted.
func (r *run) createSummaryFile() (file *os.File, err error) {
	if r.SummaryFile == "" {
		return nil, nil
	}
	err = r.process.caller.withFiles(func() (err error) {
		file, err = os.OpenFile(r.SummaryFile, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o666) //nolint:gosec // less the umask
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("--summary: %w", err)
	}
	return file, nil
}

func (s summary) save(file *os.File) error {
	if file == nil {
		return nil
	}
	encoder := json.NewEncoder(file)
	encoder.SetIndent("", "  ")
	if err := cmp.Or(encoder.Encode(s), file.Close()); err != nil {
		return fmt.Errorf("--summary: %w", err)
	}
	return nil
}

// warnings is a log for a terminal that is the command's: it has only what is amiss, as plain lines.
type warnings struct{ to io.Writer }

func (warnings) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }
func (w warnings) WithAttrs([]slog.Attr) slog.Handler             { return w }
func (w warnings) WithGroup(string) slog.Handler                  { return w }

func (w warnings) Handle(_ context.Context, record slog.Record) error {
	line := "sluice: warning: " + record.Message
	record.Attrs(func(detail slog.Attr) bool {
		line += " (" + detail.Key + ": " + detail.Value.String() + ")"
		return true
	})
	_, err := fmt.Fprintln(w.to, format.Plain(line))
	return err
}
