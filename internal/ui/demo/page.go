package demo

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"sluice/internal/format"
)

const pageWidth = 79

// A page writes the demo's text, and remembers the first failure to do so.
type page struct {
	out    io.Writer
	styled bool
	err    error
}

func (p *page) line(layout string, args ...any) {
	text := fmt.Sprintf(layout, args...)
	if !p.styled {
		text = ansi.Strip(text)
	}
	if p.err == nil {
		_, p.err = fmt.Fprintln(p.out, text)
	}
}

func (p *page) title(text string) { p.line("%s", bold(text)) }

func (p *page) paragraph(text string) { p.line("\n%s", ansi.Wordwrap(text, pageWidth, "")) }

func (p *page) heading(text string) {
	p.line("\n%s %s", bold(text), faint(strings.Repeat("─", pageWidth-len(text)-1)))
}

func (p *page) caption(s scene) {
	p.line("\n  %s %s", bold(fmt.Sprintf("%-6s", s.name)), faint(s.flags))
}

func (p *page) table(outcomes []outcome) {
	table := format.Table{
		Rows:   [][]string{{"", "rate set", "measured", "median delay", "dropped*", "marked*"}},
		Labels: 1, MinWidths: []int{6, 11, 13, 12, 9, 9},
	}
	for _, o := range outcomes {
		table.Rows = append(table.Rows, []string{
			o.name, format.BitRate(rateSet), fmt.Sprintf("%.2f Mbit/s", o.rate()/1e6),
			milliseconds(o.delay()), fmt.Sprint(o.dropped), fmt.Sprint(len(o.marked)),
		})
	}
	lines := table.Lines()
	p.line("\n  %s\n  %s", faint(lines[0]), strings.Join(lines[1:], "\n  "))
	p.line("\n  %s", faint("* Packets, in the whole scene. The measured rate leaves out marked ones."))
}

func (p *page) nextSteps() {
	p.line("\n  Shape an interface   %s", cyan("sudo sluice run --dev eth0 --rate 100mbit"))
	p.line("  Try it on a capture  %s", cyan("sluice replay traffic.pcap --rate 10mbit"))
}

func milliseconds(d time.Duration) string {
	return fmt.Sprintf("%.1f ms", float64(d)/float64(time.Millisecond))
}
