package demo

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/fatih/color"
	"github.com/mitchellh/go-wordwrap"
)

const pageWidth = 79

var (
	bold   = color.New(color.Bold).Sprint
	faint  = color.New(color.Faint).Sprint
	cyan   = color.New(color.FgCyan).Sprint
	yellow = color.New(color.FgYellow).Sprint
)

// A page writes the demo's text, and remembers the first failure to do so.
type page struct {
	out io.Writer
	err error
}

func (p *page) line(format string, args ...any) {
	if p.err == nil {
		_, p.err = fmt.Fprintf(p.out, format+"\n", args...)
	}
}

func (p *page) title(text string) { p.line("%s", bold(text)) }

func (p *page) paragraph(text string) { p.line("\n%s", wordwrap.WrapString(text, pageWidth)) }

func (p *page) heading(text string) {
	p.line("\n%s %s", bold(text), faint(strings.Repeat("─", pageWidth-len(text)-1)))
}

func (p *page) caption(s scene) {
	p.line("\n  %s %s", bold(fmt.Sprintf("%-6s", s.name)), faint(s.flags))
}

func (p *page) table(outcomes []outcome) {
	const row = "  %-6s %12s %14s %13s %10s %10s"
	p.line("\n%s", faint(fmt.Sprintf(row, "", "rate set", "measured", "median delay", "dropped*", "marked*")))
	for _, o := range outcomes {
		p.line(row, o.name, fmt.Sprintf("%.0f Mbit/s", rateSet/1e6), fmt.Sprintf("%.2f Mbit/s", o.rate()/1e6),
			milliseconds(o.delay()), fmt.Sprint(o.dropped), fmt.Sprint(len(o.marked)))
	}
	p.line("\n  %s", faint("* Packets, in the whole scene. The measured rate leaves out marked ones."))
}

func (p *page) nextSteps() {
	p.line("\n  Shape an interface   %s", cyan("sudo sluice run --dev eth0 --rate 100mbit"))
	p.line("  Try it on a capture  %s", cyan("sluice replay traffic.pcap --rate 10mbit"))
}

func milliseconds(d time.Duration) string {
	return fmt.Sprintf("%.1f ms", float64(d)/float64(time.Millisecond))
}
