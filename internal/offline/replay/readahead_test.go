package replay

import (
	"bytes"
	"errors"
	"io"
	"testing"
	"testing/iotest"
	"testing/synctest"
)

func startReplay(t *testing.T, input io.Reader, options Options) *Replay {
	source, err := NewSource(input, View{})
	if err != nil {
		t.Fatal(err)
	}
	return New(source, []Scenario{{Policies: egress(t, `rate = "6gbit", burst = 3000, limit = "1m"`)}}, options)
}

func TestHowTheInputIsDividedChangesNoOutput(t *testing.T) {
	file := steady(3 * batchesAhead * batchArrivals)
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
	file, failure := steady(3*batchesAhead*batchArrivals), errors.New("failure")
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
