package spool

import (
	"context"
	"io"
	"log/slog"
	"time"
)

// Log returns a logger that writes through w. Where lines were dropped, it says how many,
// in the same format. Call it before the first write.
func (w *Writer) Log(newHandler func(io.Writer) slog.Handler) *slog.Logger {
	direct := newHandler(w.to)
	w.reportGap = func(lines int) error {
		record := slog.NewRecord(time.Now(), slog.LevelWarn, "log lines were dropped while the output was blocked", 0)
		record.Add("lines", lines)
		return direct.Handle(context.Background(), record)
	}
	return slog.New(newHandler(w))
}
