package report

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"sluice/internal/offline/pcap"
	"sluice/internal/offline/sample"
)

const twoMegabits = `egress = {rate = "2mbit"}`

func TestARateHoldsSeveralPacketsAtEveryZoom(t *testing.T) {
	b := open(t, desktop, replayOf(bursts(), twoMegabits))
	b.want(`Math.round(drawn("rate", "offered").reduce((a, b) => a + b) * chart("rate").steps.length / 8 / 1000)`, "309")
	b.drag(b.at("rate", 1.99), b.at("rate", 2.11))
	b.want(`chart("rate").plot.caption.textContent`, `"mean over 20 ms"`)
	b.want(`[drawn("delay", "delay").includes(null), drawn("delay", "delay").some(delay => delay > 0)]`, "[true,true]")
	for range 5 {
		b.wantBetween(`Math.min(...drawn("rate", "let through"))`, 1.9e6, 2.1e6)
		b.wantBetween(`Math.max(...drawn("rate", "let through"))`, 1.9e6, 2.1e6)
		b.click("#zoom-in")
	}
}

func TestPointingGivesTheStepUnderThePointerAndMovesNothing(t *testing.T) {
	// The burst holds three packets, so 7 of the 10 are dropped at 0.5 s.
	file := capture(stream(toPort(2), 0, time.Second, 2, 100), stream(toPort(2), 500*ms, 0, 10, 1000))
	b := open(t, desktop, replayOf(file, `egress = {rate = "1mbit", burst = 3000, exceed = "drop"}`))
	b.drag(b.at("drops", 0.49), b.at("drops", 0.51))
	b.click("#zoom-in")
	b.click("#zoom-in")
	step := eval[float64](b, `chart("drops").steps.length`)
	const layout = `[...document.querySelectorAll("section, .legend button")].map(e => [e.offsetLeft, e.offsetTop, e.offsetWidth, e.offsetHeight])`
	before := b.json(layout)
	for steps, want := range map[float64]string{-0.2: `"0"`, 0.2: `"7"`, 0.8: `"7"`, 1.2: `"0"`} {
		b.hover(b.at("drops", 0.5+steps*step))
		b.want(`chart("drops").plot.readout.querySelector("b").textContent`, want)
		b.want(layout, before)
	}
}

func TestShortBurstsInALongCaptureKeepTheirPeaks(t *testing.T) {
	file := capture(stream(toPort(2), 0, 300*ms, 12_000, 100), stream(toPort(3), 1800*time.Second+50*ms, ms, 60, 1250))
	b := open(t, desktop, replayOf(file, `egress = {rate = "20mbit"}`))
	for range 4 {
		b.wantBetween(`Math.max(...drawn("rate", "peak offered"))`, 10e6, 10e6)
		b.wantBetween(`chart("rate").plot.canvas.scales.y.max`, 10e6, 25e6)
		b.do(chromedp.Evaluate[chromedp.Void](`charts.move(1 / 16, 0)`))
	}
}

func TestADragMayEndAnywhereAndWholeCaptureUndoesIt(t *testing.T) {
	b := open(t, desktop, replayOf(bursts(), twoMegabits))
	const scales = `[...charts.overTime.map(chart => chart.plot), charts.percentiles].map(({canvas: {scales: {x, y}}}) => [x.min, x.max, y.min, y.max])`
	const shown = `[...new Set(charts.overTime.map(({plot: {canvas: {scales: {x}}}}) => x.min.toFixed(1) + " to " + x.max.toFixed(1)))]`
	unzoomed := b.json(scales)
	for _, c := range []struct {
		release point
		want    string
	}{{point{2, 700}, `["0.0 to 3.0"]`}, {point{1275, 5}, `["3.0 to 4.5"]`}} {
		b.drag(b.at("rate", 3), c.release)
		b.want(shown, c.want)
		y := eval[float64](b, `charts.percentiles.area.scrollIntoView({block: "center"}), charts.percentiles.area.getBoundingClientRect().top + 20`)
		b.drag(point{300, y}, point{600, y})
		b.click("#reset")
		b.want(scales, unzoomed)
	}
	b.click("button.worst")
	b.want(`[charts.from > 1.5, charts.from < 1.96, charts.to > 2.05, charts.to < 2.5]`, "[true,true,true,true]")
}

func TestTheFlowsThatSufferedAreKeptAndColumnsSort(t *testing.T) {
	var streams [][]pcap.Packet
	for port := range 100 {
		streams = append(streams, stream(toPort(1000+port), time.Duration(port)*ms, ms, 1, 1000+port))
	}
	streams = append(streams, stream(toPort(2), 0, ms, 2, 50), stream(toPort(3), 0, 0, 2, 50))
	b := open(t, desktop, replayOf(capture(streams...), `egress = {rate = "1gbit", class = [
		{name = "lossy", match = {dport = 2}, rate = "8kbit", start = "empty", exceed = "drop"}, {name = "slow", match = {dport = 3}, pace = "8kbit"}]}`))
	for _, c := range []struct {
		column     int
		end, whose string
	}{{8, "first", "2"}, {10, "first", "3"}, {10, "last", "2"}, {6, "first", "1099"}, {2, "first", "2"}, {2, "first", "1099"}} {
		b.click(fmt.Sprintf("#flows th:nth-child(%d) button", c.column))
		b.want(fmt.Sprintf(`document.querySelector("#flows tbody tr:%s-child").cells[1].textContent`, c.end), `"198.51.100.1:`+c.whose+`"`)
	}
}

func TestAClassCanBeChosenAndShowsTheLimitThatHeld(t *testing.T) {
	file := capture(stream(toPort(2), 0, 10*ms, 300, 250), stream(sample.UDP("198.51.100.1:2", "192.0.2.1:1"), 0, ms, 3000, 1250))
	b := open(t, desktop, replayOf(file, `timezone = "UTC"
		ingress = {rate = "5mbit", loss = "10%"}
		egress = {pace = "1mbit", class = [{name = "idle", match = {dport = 9}, rate = "8kbit"},
			{name = "`+hostileClass+`", match = {dport = 2}, rate = "400kbit", schedule = [{when = "12:00:01-13:00", rate = "240kbit"}], quota = "50kB/day", over_quota = "drop"}]}`))
	b.wantBetween(`chart("rate", 0).plot.canvas.scales.y.max`, 1e6, 1.5e6)
	b.wantBetween(`chart("rate", 1).plot.canvas.scales.y.max`, 10e6, 15e6)
	b.want(`chart("tokens").plot.caption.textContent.split(";")[0]`, `"of `+hostileClass+`"`)
	b.want(`drawn("drops", "lost on the link", 1).some(Boolean)`, "true")
	b.want(`[...byId("class").options].map(option => option.text)`, `["All classes","`+hostileClass+`"]`)

	b.do(chromedp.Focus(chromedp.CSS("#class")), chromedp.KeyEvent("<"))
	for seconds, want := range map[float64]string{0.9: "400 kbit/s", 1.1: "240 kbit/s", 2.1: "0"} {
		b.hover(b.at("rate", seconds))
		b.want(`[...chart("rate").plot.readout.querySelectorAll(".limit + b")].map(value => value.textContent)`, `["`+want+`","1 Mbit/s"]`)
	}
}

func TestEightPoliciesFitAPhoneAndPaper(t *testing.T) {
	b := open(t, phone, replayOf(bursts(), slices.Repeat([]string{twoMegabits}, 8)...))
	b.want(`[document.documentElement.scrollWidth, innerWidth]`, "[375,375]")
	b.want(`(box => (box.scrollLeft = 1e4, [box.scrollLeft > 0, box.querySelector("td").getBoundingClientRect().left - box.getBoundingClientRect().left]))(document.querySelector("#summary .scroll"))`, "[true,0]")

	const shown = `[charts.from.toFixed(1), charts.to.toFixed(1)]`
	b.touch([]point{b.at("rate", 1)}, []point{b.at("rate", 2)}, []point{b.at("rate", 3)})
	b.want(shown, `["1.0","3.0"]`)
	b.touch([]point{b.at("rate", 1.75), b.at("rate", 2.25)}, []point{b.at("rate", 1.5), b.at("rate", 2.5)})
	b.want(shown, `["1.5","2.5"]`)
	b.touch([]point{b.at("rate", 2)})
	b.want(`chart("rate").plot.readout.textContent.includes("limit2 Mbit/s")`, "true")

	b.do(desktop, chromedp.Evaluate[chromedp.Void](`dispatchEvent(new Event("beforeprint"))`))
	call(b, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Media: "print"})
	defer call(b, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{})
	b.want(`[...document.querySelectorAll("table, canvas")].filter(e => e.getBoundingClientRect().right > e.closest("section").getBoundingClientRect().right).length`, "0")
	b.want(`document.body.offsetWidth`, "690")
}

func TestChartsFollowTheTheme(t *testing.T) {
	b := open(t, desktop, replayOf(bursts(), twoMegabits))
	defer call(b, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{})
	for _, c := range []struct{ theme, want string }{{"dark", "[false,true]"}, {"light", "[true,false]"}} {
		call(b, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: c.theme}}})
		b.do(chromedp.Poll[chromedp.Void](`getComputedStyle(document.body).colorScheme === "` + c.theme + `"`))
		// The grid's colour in each theme, as the canvas holds it.
		b.want(`(({ctx}) => [0xffede7e3, 0xff43342a].map(pixel =>
			new Uint32Array(ctx.getImageData(0, 0, ctx.canvas.width, ctx.canvas.height).data.buffer).includes(pixel)))(chart("rate").plot.canvas)`, c.want)
	}
}

func TestOnePacketHasNoRateAndNoHalves(t *testing.T) {
	b := open(t, desktop, replayOf(capture(stream(toPort(2), 0, 0, 1, 100)), `egress = {rate = "1mbit", start = "empty", exceed = "drop"}`))
	b.want(`["rate", "delay"].map(id => byId(id).querySelector("small").textContent)`, `["Too few packets to have a rate.","No packet left."]`)
	b.want(`chart("drops").plot.canvas.axes[1]._values`, `["0","1"]`)
}
