//go:build vm

package stock

import (
	"context"
	"fmt"
	"log"
	"net/netip"
	"os"
	"testing"
	"time"

	"sluice/internal/lab"
	"sluice/internal/lab/labtest"
)

// The packages to install: this tree's, and the one to upgrade from.
var newDeb, oldDeb = os.Getenv("SLUICE_TEST_NEW_DEB"), os.Getenv("SLUICE_TEST_OLD_DEB")

func TestMain(m *testing.M) {
	if hostname, _ := os.Hostname(); newDeb == "" || hostname != "stock" {
		log.Fatal("these tests change the host, and may crash it; run them with go run ./internal/tools/vm")
	}
	labtest.Main(m)
}

const patience = time.Minute

// Rates, in bit/s, that emulation exceeds many times over.
const slow, fast = 1e6, 2e6

func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	if !lab.Eventually(patience, happened) {
		t.Fatalf("gave up waiting until %s", what)
	}
}

func sh(t *testing.T, h *lab.Host, format string, args ...any) string {
	t.Helper()
	return labtest.Must(h.Run("sh", "-ec", fmt.Sprintf(format, args...)))(t)
}

// goodput sends what takes a rate half a second, checks every byte, and returns the bit/s that it reached.
func goodput(t *testing.T, tcp lab.TCP, bitsPerSecond float64) float64 {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	return labtest.Must(tcp.Send(ctx, int64(bitsPerSecond/8/2)))(t).BitsPerSecond()
}

// wantRate requires that TCP never exceeds a rate and its default burst, and comes near it in one of a few tries.
func wantRate(t *testing.T, tcp lab.TCP, bitsPerSecond float64) {
	t.Helper()
	var tries []float64
	for range 5 {
		got := goodput(t, tcp, bitsPerSecond)
		if got > 1.1*bitsPerSecond {
			t.Fatalf("TCP to %v reached %.0f bit/s under a limit of %.0f", tcp.Address, got, bitsPerSecond)
		} else if got > 0.7*bitsPerSecond {
			return
		}
		tries = append(tries, got)
	}
	t.Fatalf("TCP to %v reached only %.0f of %.0f bit/s", tcp.Address, tries, bitsPerSecond)
}

// wantUnshaped also shows that it is not the emulation that holds TCP to the rates.
func wantUnshaped(t *testing.T, tcp lab.TCP) {
	t.Helper()
	eventually(t, "TCP is unshaped", func() bool { return goodput(t, tcp, 2*fast) > 2*fast })
}

func awaitReply(t *testing.T, from *lab.Host, to netip.Addr) {
	t.Helper()
	eventually(t, to.String()+" answers", func() bool {
		replies, _ := from.Ping(to, 1, time.Second) // There may be no route yet.
		return len(replies) == 1
	})
}
