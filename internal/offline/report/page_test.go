package report

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"sluice/internal/offline/pcap"
	"sluice/internal/offline/replay"
	"sluice/internal/offline/sample"
	"sluice/policy"
)

const hostileName = "</script><img src=x>"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func pageFor(t *testing.T, file []byte, scenarios int) string {
	config := must(policy.Parse("test", []byte(`egress = {rate = "1mbit", limit = "1m", queue = "fifo"}`)))
	scenario := replay.Scenario{Name: hostileName, Policies: []*policy.Policy{must(config.Resolve(policy.Egress, 1500))}}
	source := must(replay.NewSource(bytes.NewReader(file), replay.View{}))
	result := must(replay.New(source, slices.Repeat([]replay.Scenario{scenario}, scenarios), replay.Options{Detail: true}).Run())
	var page strings.Builder
	if err := HTML(&page, hostileName, result); err != nil {
		t.Fatal(err)
	}
	return page.String()
}

func TestThePageStaysSmall(t *testing.T) {
	packets := make([]pcap.Packet, 40_000)
	for i := range packets {
		packets[i] = sample.UDP(fmt.Sprintf("[2001:db8::%x]:1", i), "[2001:db8:1::1]:2").Packet(time.Duration(i)*time.Millisecond, 200)
	}
	for _, scenarios := range []int{1, 8} {
		page := pageFor(t, sample.File(pcap.Pcap, packets...), scenarios)
		if len(page) > 1_000_000 || !strings.Contains(page, "too many flows") || strings.Contains(page, hostileName) {
			t.Errorf("%d scenarios: the page has %d bytes, lacks its note on flows, or has a name unescaped", scenarios, len(page))
		}
	}
}

// probe uses the page as a reader would, in a frame as narrow as a phone, and leaves its findings in the title.
const probe = `<script>
const errors = []; addEventListener("error", event => errors.push(event.message));
addEventListener("load", async () => {
  const settle = () => new Promise(resolve => setTimeout(resolve, 100));
  const plot = charts[0].plot, box = plot.over.getBoundingClientRect();
  const offered = Math.round(plot.data[1].reduce((sum, rate) => sum + rate) * shown.step / 8);
  const mouse = (type, part) => plot.over.dispatchEvent(new MouseEvent(type, {bubbles: true, clientX: box.left + box.width * part, clientY: box.top + 9, movementX: 1}));
  mouse("mouseenter", 0.25); mouse("mousemove", 0.25); await settle();
  const hover = plot.root.querySelector(".u-legend").textContent.includes("1 Mbit/s");
  mouse("mousedown", 0.25); mouse("mousemove", 0.5); mouse("mouseup", 0.5); await settle();
  const zoomed = charts.every(chart => Math.abs((chart.plot.scales.x.max - chart.plot.scales.x.min) / endTime - 0.25) < 0.02);
  const fits = document.documentElement.scrollWidth <= innerWidth;
  parent.postMessage(JSON.stringify({errors, plots: document.querySelectorAll("canvas").length, offered, hover, zoomed, fits}), "*");
});
</script>`

func TestThePageWorksInChromium(t *testing.T) {
	if _, err := exec.LookPath("chromium"); err != nil {
		if os.Getenv("CI") != "" {
			t.Fatal(err)
		}
		t.Skip(err)
	}
	folder := t.TempDir()
	for name, content := range map[string]string{
		"page.html":  strings.Replace(pageFor(t, must(os.ReadFile("../../../testdata/bursts.pcap")), 2), "<body>", "<body>"+probe, 1),
		"phone.html": `<script>onmessage = event => document.title = event.data</script><iframe src="page.html" width="375" height="700"></iframe>`,
	} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	dom, err := exec.CommandContext(ctx, "chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking",
		"--host-resolver-rules=MAP * ~NOTFOUND", "--user-data-dir="+filepath.Join(folder, "profile"),
		"--virtual-time-budget=5000", "--dump-dom", "file://"+filepath.Join(folder, "phone.html")).Output()
	if want := `{"errors":[],"plots":11,"offered":309100,"hover":true,"zoomed":true,"fits":true}`; err != nil || !bytes.Contains(dom, []byte(want)) {
		t.Errorf("got %s, %v; want %s", dom, err, want)
	}
}
