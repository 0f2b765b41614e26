package policy

import (
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"sluice/policy/internal/document"
	"sluice/policy/internal/units"
)

const (
	// TraceBytes is how much may leave at each time of a [Trace].
	TraceBytes = 1500

	maxTraceFileBytes = 128 << 20                      // over two minutes at 1 Gbit/s, or four hours at 10 Mbit/s
	maxTraceLines     = maxTraceFileBytes / len("1\n") // of all a direction's traces
	maxTraceTime      = 24 * time.Hour
)

// Trace is a link whose capacity varies, in Mahimahi's format. It repeats after its last time.
type Trace struct {
	File string
	// Milliseconds are the times at which TraceBytes may leave. They never decrease, and the last is above zero.
	Milliseconds []uint32
}

func (t *Trace) period() time.Duration {
	return time.Duration(t.Milliseconds[len(t.Milliseconds)-1]) * time.Millisecond
}

func (t *Trace) meanRate() Rate {
	return BitsPerSecond(max(units.MulDiv(int64(len(t.Milliseconds))*TraceBytes, int64(8*time.Second), int64(t.period())), 1))
}

// readTrace also gives the class the trace's mean rate as its pace, from which limits and percentages follow.
func (r *resolver) readTrace(s *section, class *Class) {
	if !s.has("trace") {
		return
	}
	r.refuse(s, "a trace takes the place of a pace; remove one of the two", "pace")
	load := func(path string) (*Trace, error) {
		if file := s.settings["trace"].At.File; file != "" && !filepath.IsAbs(path) {
			path = filepath.Join(filepath.Dir(file), path)
		}
		if trace, ok := r.traces.Load(path); ok {
			return trace.(*Trace), nil
		}
		trace, err := loadTrace(path)
		if err != nil {
			return nil, err
		}
		if r.traceLines += len(trace.Milliseconds); r.traceLines > maxTraceLines {
			return nil, fmt.Errorf("the traces have more than %d lines together", maxTraceLines)
		}
		r.traces.Store(path, trace)
		return trace, nil
	}
	if read(r, s, "trace", &class.Trace, load) {
		class.Pace = class.Trace.meanRate()
	}
}

func loadTrace(path string) (*Trace, error) {
	text, err := document.ReadFile(path, maxTraceFileBytes, "a trace")
	if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	if err != nil {
		return nil, err
	}
	return parseTrace(path, string(text))
}

func parseTrace(path, text string) (*Trace, error) {
	trace, at, last := &Trace{File: path}, position{File: path, Line: 0}, position{File: path, Line: 1}
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)) {
		if at.Line++; strings.TrimSpace(line) == "" {
			continue
		}
		if err := trace.add(strings.TrimSpace(line)); err != nil {
			return nil, at.Errorf("%w", err)
		}
		last = at
	}
	switch {
	case len(trace.Milliseconds) == 0:
		return nil, last.Errorf("the trace is empty; each line is a time in ms at which %d bytes may leave", TraceBytes)
	case trace.period() == 0:
		return nil, last.Errorf("the trace ends at 0, so it cannot repeat; end it at 1 ms or later")
	}
	return trace, nil
}

func (t *Trace) add(word string) error {
	ms, err := strconv.ParseUint(word, 10, 32)
	switch {
	case errors.Is(err, strconv.ErrSyntax):
		return fmt.Errorf("%.40q is not a whole number of milliseconds", word)
	case ms > uint64(maxTraceTime.Milliseconds()):
		return fmt.Errorf("%.40s ms is over a day; times count from the start of the trace", word)
	case len(t.Milliseconds) > 0 && uint32(ms) < t.Milliseconds[len(t.Milliseconds)-1]:
		return fmt.Errorf("the time goes backwards, from %d to %d ms", t.Milliseconds[len(t.Milliseconds)-1], ms)
	}
	t.Milliseconds = append(t.Milliseconds, uint32(ms))
	return nil
}
