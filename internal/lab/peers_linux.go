package lab

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"time"
)

// Iperf3 runs iperf3 from the host to a one-off server at an address of
// another, and returns the receiver's rate. The flags are the client's, such as "-t", "2", "-C", "cubic".
func (h *Host) Iperf3(to *Host, address netip.Addr, flags ...string) (bitsPerSecond float64, err error) {
	server, err := to.Start("iperf3", "--server", "--one-off", "--interval", "0", "--forceflush", "--bind", address.String())
	if err != nil {
		return 0, err
	}
	defer server.Kill()
	if err := server.Await("listening"); err != nil {
		return 0, err
	}
	output, err := h.Run("iperf3", append([]string{"--json", "--connect-timeout", "5000", "--client", address.String()}, flags...)...)
	var report struct {
		Error string
		End   struct {
			Received struct {
				BitsPerSecond float64 `json:"bits_per_second"`
			} `json:"sum_received"`
		}
	}
	if json.Unmarshal([]byte(output), &report) != nil || report.Error != "" {
		return 0, fmt.Errorf("iperf3 failed: %s", cmp.Or(report.Error, fmt.Sprint(err)))
	}
	return report.End.Received.BitsPerSecond, err
}

var pingReply = regexp.MustCompile(`(?m)time=([0-9.]+) ms$`)

// Ping runs ping and returns the round trip of each reply. Lost replies are no error: count the result.
func (h *Host) Ping(address netip.Addr, count int, interval time.Duration, flags ...string) ([]time.Duration, error) {
	flags = append([]string{"-n", "-W", "1", "-c", strconv.Itoa(count), "-i", fmt.Sprintf("%.3f", interval.Seconds())}, flags...)
	p, err := h.Start("ping", append(flags, address.String())...)
	if err != nil {
		return nil, err
	}
	const noReply = 1
	if code := p.ExitCode(); code != 0 && code != noReply {
		return nil, p.Wait()
	}
	var roundTrips []time.Duration
	for _, reply := range pingReply.FindAllStringSubmatch(p.Output(), -1) {
		roundTrip, err := time.ParseDuration(reply[1] + "ms")
		if err != nil {
			return nil, err
		}
		roundTrips = append(roundTrips, roundTrip)
	}
	return roundTrips, nil
}
