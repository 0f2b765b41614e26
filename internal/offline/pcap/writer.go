package pcap

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/gopacket"
	"github.com/google/gopacket/pcapgo"
)

// SnapLength is the most of one frame that tcpdump and Wireshark will read.
const SnapLength = 256 << 10

var le = binary.LittleEndian

// FormatFor returns the format that a file's name asks for, or otherwise if it asks for none.
func FormatFor(name string, otherwise Format) Format {
	switch filepath.Ext(strings.TrimSuffix(strings.ToLower(name), ".gz")) {
	case ".pcapng":
		return PcapNG
	case ".pcap", ".cap":
		return Pcap
	}
	return otherwise
}

// Writer streams packets with nanosecond timestamps, and allocates nothing for each.
// The same packets always give the same bytes.
type Writer struct {
	out     *bufio.Writer
	classic *pcapgo.Writer // nil for pcapng
	links   []LinkType     // for pcapng, by interface number
	block   []byte

	// Only for a recording.
	name, description string
	packetFlags       []byte
}

// NewWriter begins a capture of the given link type; pcapng takes packets of
// other link types too. Output is buffered, so call Flush at the end.
func NewWriter(output io.Writer, format Format, link LinkType) (*Writer, error) {
	w := &Writer{out: bufio.NewWriterSize(output, bufferBytes)}
	if format == PcapNG {
		return w, w.begin(link)
	}

	// pcapgo's link type has only eight bits, so the true one is patched in.
	var header bytes.Buffer
	if err := pcapgo.NewWriterNanos(&header).WriteFileHeader(SnapLength, 0); err != nil {
		return nil, err
	}
	le.PutUint32(header.Bytes()[fileLinkTypeAt:], uint32(link))
	w.classic, w.links = pcapgo.NewWriterNanos(w.out), []LinkType{link}
	_, err := header.WriteTo(w.out)
	return w, err
}

// NewRecordingWriter is NewWriter for a pcapng file of what a daemon has seen on an interface.
func NewRecordingWriter(output io.Writer, link LinkType, dev string, r Recording) (*Writer, error) {
	const inbound, outbound = 1, 2
	flags := uint32(outbound)
	if r.Direction == "ingress" {
		flags = inbound
	}
	w := &Writer{out: bufio.NewWriterSize(output, bufferBytes), name: dev, description: r.String(), packetFlags: le.AppendUint32(nil, flags)}
	return w, w.begin(link)
}

func (w *Writer) begin(link LinkType) error {
	if err := w.writeSection(); err != nil {
		return err
	}
	return w.writeInterface(link)
}

// Write adds a packet. A WireLength under len(p.Data), such as zero, means that it is whole.
func (w *Writer) Write(p *Packet) error {
	data, wireLength := p.Data[:min(len(p.Data), SnapLength)], max(p.WireLength, len(p.Data))
	if p.Time.Unix() < 0 {
		return fmt.Errorf("a capture cannot hold the time %v", p.Time.UTC())
	}
	if w.classic == nil {
		return w.writePacketBlock(p, data, wireLength)
	}
	if p.Link != w.links[0] {
		return fmt.Errorf("a pcap file holds one link type, and these packets have both %v and %v; write a .pcapng file", w.links[0], p.Link)
	}
	if p.Time.Unix() > math.MaxUint32 {
		return fmt.Errorf("a pcap file cannot hold the time %v; write a .pcapng file", p.Time.UTC())
	}
	return w.classic.WritePacket(gopacket.CaptureInfo{Timestamp: p.Time, CaptureLength: len(data), Length: wireLength}, data)
}

// Flush hands on all that has been written.
func (w *Writer) Flush() error { return w.out.Flush() }

func (w *Writer) writeSection() error {
	const versionOneZero, unknownLength = 1, math.MaxUint64
	w.startBlock(blockSection, byteOrderMagic, versionOneZero)
	w.block = le.AppendUint64(w.block, unknownLength)
	w.addOptions(option{optionApplication, []byte("sluice")})
	return w.finishBlock()
}

func (w *Writer) writeInterface(link LinkType) error {
	const nanoseconds = 9
	w.links = append(w.links, link)
	w.startBlock(blockInterface, uint32(link), SnapLength)
	w.addOptions(option{optionName, []byte(w.name)}, option{optionDescription, []byte(w.description)}, option{optionResolution, []byte{nanoseconds}})
	return w.finishBlock()
}

func (w *Writer) writePacketBlock(p *Packet, data []byte, wireLength int) error {
	id := slices.Index(w.links, p.Link)
	if id < 0 {
		id = len(w.links)
		if err := w.writeInterface(p.Link); err != nil {
			return err
		}
	}
	stamp := uint64(p.Time.Unix())*1e9 + uint64(p.Time.Nanosecond()) // UnixNano ends three centuries sooner
	w.startBlock(blockEnhancedPacket, uint32(id), uint32(stamp>>32), uint32(stamp), uint32(len(data)), uint32(wireLength))
	w.block = append(w.block, data...)
	w.pad()
	w.addOptions(option{optionComment, p.Comment[:min(len(p.Comment), math.MaxUint16)]}, option{optionFlags, w.packetFlags})
	return w.finishBlock()
}

func (w *Writer) startBlock(kind uint32, fields ...uint32) {
	w.block = le.AppendUint32(le.AppendUint32(w.block[:0], kind), 0)
	for _, field := range fields {
		w.block = le.AppendUint32(w.block, field)
	}
}

type option struct {
	code  uint16
	value []byte
}

// addOptions adds those that are not empty, and ends the list if there were any.
func (w *Writer) addOptions(options ...option) {
	before := len(w.block)
	for _, o := range options {
		if len(o.value) > 0 {
			w.block = le.AppendUint16(le.AppendUint16(w.block, o.code), uint16(len(o.value)))
			w.block = append(w.block, o.value...)
			w.pad()
		}
	}
	if len(w.block) > before {
		w.block = le.AppendUint32(w.block, optionEnd)
	}
}

func (w *Writer) pad() { w.block = append(w.block, "\x00\x00\x00"[:padding(len(w.block))]...) }

func (w *Writer) finishBlock() error {
	length := uint32(len(w.block) + 4)
	le.PutUint32(w.block[4:], length)
	w.block = le.AppendUint32(w.block, length)
	_, err := w.out.Write(w.block)
	return err
}
