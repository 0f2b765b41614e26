package replay

import (
	"bytes"
	"errors"
	"io"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"sluice/internal/offline/ingest"
)

// severalRounds is enough packets to use each batch of the read-ahead three times.
const severalRounds = 3 * 4 * 1024

func startReplay(t *testing.T, input io.Reader, options Options) *Replay {
	source, err := ingest.NewSource(input, ingest.View{})
	if err != nil {
		t.Fatal(err)
	}
	return New(source, []Scenario{{Policies: egress(t, `rate = "6gbit", burst = 3000, limit = "1m"`)}}, options)
}

func TestHowTheInputIsDividedChangesNoOutput(t *testing.T) {
	file := steady(severalRounds)
	shape := func(input io.Reader) []byte {
		var shaped bytes.Buffer
		if _, err := startReplay(t, input, Options{Shaped: &shaped}).Run(); err != nil {
			t.Fatal(err)
		}
		return shaped.Bytes()
	}
	if !bytes.Equal(shape(bytes.NewReader(file)), shape(iotest.OneByteReader(bytes.NewReader(file)))) {
		t.Error("the shaped captures differ")
	}
}

// synctest fails a test that leaves a goroutine blocked.
func TestAFailureOnEitherSideEndsTheReplayAndItsReader(t *testing.T) {
	file, failure := steady(severalRounds), errors.New("failure")
	synctest.Test(t, func(t *testing.T) {
		if _, err := startReplay(t, io.MultiReader(bytes.NewReader(file), iotest.ErrReader(failure)), Options{}).Run(); !errors.Is(err, failure) {
			t.Errorf("failing to read gave %v", err)
		}
		reader, broken := io.Pipe()
		reader.CloseWithError(failure)
		if _, err := startReplay(t, bytes.NewReader(file), Options{Rows: broken}).Run(); !errors.Is(err, failure) {
			t.Errorf("failing to write gave %v", err)
		}
	})
}
