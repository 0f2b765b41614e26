package recorder

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"sluice/internal/daemon/api"
	"sluice/internal/offline/pcap"
)

func TestTwoDirectionsAreMergedInTimeOrderAndAnIdleOneHoldsNothingBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		// As in the daemon, a record is sent a little after its frame arrived.
		stream := func(note string, lag time.Duration, arrivals ...time.Duration) io.Reader {
			reader, writer := io.Pipe()
			go func() {
				_, _ = writer.Write(api.Record{Note: []byte(note)}.AppendTo(nil))
				for _, at := range arrivals {
					time.Sleep(time.Until(began.Add(at + lag)))
					_, _ = writer.Write(api.Record{Time: began.Add(at), Frame: make([]byte, 100)}.AppendTo(nil))
				}
			}()
			return reader
		}
		const ms = time.Millisecond
		streams := []io.Reader{stream("egress mark", 0, 1*ms, 3*ms, 5*ms), stream("ingress user", 20*ms, 2*ms, 4*ms)}
		var file bytes.Buffer
		if result, err := Copy(&file, pcap.Header{Format: pcap.PcapNG, SnapLength: 40}, streams, 5); err != nil || result.Written != 5 {
			t.Fatal(result, err)
		}
		for _, s := range streams {
			_ = s.(io.Closer).Close()
		}

		r, err := pcap.NewReader(&file)
		var got strings.Builder
		for p := new(pcap.Packet); err == nil; {
			if err = r.Read(p); err == nil {
				fmt.Fprint(&got, p.Time.Sub(began), " ", p.Inbound, len(p.Data), p.WireLength, "; ")
			}
		}
		fmt.Fprint(&got, r.Recording())
		if want := "1ms false 40 100; 2ms true 40 100; 3ms false 40 100; 4ms true 40 100; 5ms false 40 100; sluice capture: both mark user"; got.String() != want || !errors.Is(err, io.EOF) {
			t.Errorf("got %q, %v", &got, err)
		}
	})
}
