package pcap

import (
	"bytes"

	"sluice/internal/offline/output"
)

// Maker is the command that wrote a capture, by which it knows its earlier output.
// pcapng has an option for that. In pcap it takes a reserved field of the header, which readers ignore.
type Maker struct{ application, tag string }

// The makers. The zero value is any other use of a [Writer].
var (
	ByReplay  = Maker{"sluice replay", "SLCr"}
	ByCapture = Maker{"sluice capture", "SLCc"}
)

// What each command may replace. A replay keeps a recording, which could not be made again.
var (
	ShapedFile   = output.Kind{Name: `a capture written by "sluice replay"`, Begins: ByReplay.wrote}
	RecordedFile = output.Kind{Name: "a capture written by Sluice", Begins: func(head []byte) bool { return ByCapture.wrote(head) || ByReplay.wrote(head) }}
)

func (m Maker) wrote(head []byte) bool {
	if pcapByteOrder(head) != nil {
		return len(head) >= fileHeaderBytes && bytes.HasPrefix(head[fileReservedAt:], []byte(m.tag))
	}
	const firstOptionValueAt = 28
	return len(head) > firstOptionValueAt && bytes.HasPrefix(head, []byte(sectionMagic)) && bytes.HasPrefix(head[firstOptionValueAt:], []byte(m.application))
}
