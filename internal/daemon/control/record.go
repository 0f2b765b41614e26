package control

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"time"

	"sluice/internal/packet"
)

// CaptureRequest says which packets to record.
type CaptureRequest struct {
	Direction string `json:"direction,omitempty"` // by default the first that is shaped
	Class     string `json:"class,omitempty"`     // with all below it; by default every packet
}

// Record is one frame of a capture's stream, as the device gave it. The first
// of a stream has no frame, and neither has one that only brings Missed up to date.
type Record struct {
	Time    time.Time
	Missed  uint64 // frames so far that were left out because the reader was slow
	Framing packet.Framing
	Frame   []byte
}

// RecordHeaderBytes is the room that a record takes beyond its frame.
const RecordHeaderBytes = 8 + 8 + 4 + 1

const maxFrameBytes = 1 << 20

// AppendTo adds the record to a stream.
func (r Record) AppendTo(stream []byte) []byte {
	stream = binary.LittleEndian.AppendUint64(stream, uint64(r.Time.UnixNano()))
	stream = binary.LittleEndian.AppendUint64(stream, r.Missed)
	stream = binary.LittleEndian.AppendUint32(stream, uint32(len(r.Frame)))
	return append(append(stream, byte(r.Framing)), r.Frame...)
}

// Read fills the record from a stream, reusing the memory of its Frame.
func (r *Record) Read(stream io.Reader) error {
	header := slices.Grow(r.Frame[:0], RecordHeaderBytes)[:RecordHeaderBytes]
	if _, err := io.ReadFull(stream, header); err != nil {
		return err
	}
	r.Time = time.Unix(0, int64(binary.LittleEndian.Uint64(header)))
	r.Missed, r.Framing = binary.LittleEndian.Uint64(header[8:]), packet.Framing(header[20])
	length := binary.LittleEndian.Uint32(header[16:])
	if length > maxFrameBytes {
		return fmt.Errorf("the daemon sent a frame of %d bytes", length)
	}
	r.Frame = slices.Grow(header[:0], int(length))[:length]
	_, err := io.ReadFull(stream, r.Frame)
	return err
}
