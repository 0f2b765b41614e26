package metrics

import (
	"io"
	"math"
	"strconv"
	"strings"
	"sync"

	"sluice/internal/daemon/api"
)

const bufferBytes = 64 << 10

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// label writes one as the text format does.
func label(name, value string) string { return name + `="` + labelEscaper.Replace(value) + `"` }

// page writes Prometheus's text format.
type page struct {
	to     io.Writer
	held   sync.Locker // let go while the client takes its time
	buffer []byte
	failed bool

	family    *family
	announced bool   // whether its HELP and TYPE are written
	labels    []byte // that the next samples share
}

func newPage(to io.Writer, held sync.Locker) *page {
	return &page{to: to, held: held, buffer: make([]byte, 0, bufferBytes)}
}

// begin starts a family, which is left out if it gets no sample.
func (p *page) begin(f *family) { p.family, p.announced = f, false }

// about sets the labels of the next samples, given in pieces. Another scrape may
// bring newer figures meanwhile, so the caller must read its own after this.
func (p *page) about(labels ...string) {
	if len(p.buffer) > bufferBytes*7/8 {
		p.flush()
	}
	p.labels = p.labels[:0]
	for _, piece := range labels {
		p.labels = append(p.labels, piece...)
	}
}

func (p *page) flush() {
	p.held.Unlock()
	defer p.held.Lock()
	if !p.failed {
		_, err := p.to.Write(p.buffer)
		p.failed = err != nil
	}
	p.buffer = p.buffer[:0]
}

// put writes a sample, with more labels if there are any.
func (p *page) put(value float64, labels ...string) { p.putPart("", value, labels...) }

func (p *page) putPart(suffix string, value float64, labels ...string) {
	b := p.buffer
	if !p.announced {
		b, p.announced = append(b, p.family.heading()...), true
	}
	b = append(append(b, p.family.name...), suffix...)
	b = append(append(b, '{'), p.labels...)
	for _, l := range labels {
		b = append(append(b, ','), l...)
	}
	if b = append(b, "} "...); value == math.Trunc(value) && math.Abs(value) < 1e18 {
		b = strconv.AppendInt(b, int64(value), 10)
	} else {
		b = strconv.AppendFloat(b, value, 'g', -1, 64)
	}
	b = append(b, '\n')
	p.buffer = b
}

var bucketLabels = func() (labels []string) {
	for _, bound := range api.DelayBounds {
		labels = append(labels, label("le", strconv.FormatFloat(bound.Seconds(), 'g', -1, 64)))
	}
	return append(labels, label("le", "+Inf"))
}()

func (p *page) putDelays(t *tally) {
	count := int64(0)
	for i, n := range t.counts[firstDelayBucket:] {
		count += n
		p.putPart("_bucket", float64(count), bucketLabels[i])
	}
	p.putPart("_sum", t.delaySeconds)
	p.putPart("_count", float64(count))
}
