package pcap

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/gopacket"
	"github.com/google/gopacket/pcapgo"

	"sluice/internal/offline/compression"
)

// SnapLength is the most of one frame that tcpdump and Wireshark will read.
const SnapLength = 256 << 10

var le = binary.LittleEndian

// FormatFor returns the format that a file's name asks for, or otherwise if it asks for none.
func FormatFor(name string, otherwise Format) Format {
	if compression.ForName(name) != nil {
		name = strings.TrimSuffix(name, filepath.Ext(name))
	}
	switch strings.ToLower(filepath.Ext(name)) {
	case ".pcapng":
		return PcapNG
	case ".pcap", ".cap":
		return Pcap
	}
	return otherwise
}

// Header says what a capture will hold. pcapng takes packets of other link types and checksums too.
type Header struct {
	Format     Format
	Maker      Maker
	Link       LinkType
	FCSBytes   uint8
	SnapLength int // the most bytes kept of a frame; zero for as many as can be read

	// Only for a pcapng file of what a daemon has seen on an interface.
	Dev       string
	Recording Recording
}

// Writer streams packets with nanosecond timestamps, and allocates nothing for each.
// The same packets always give the same bytes.
type Writer struct {
	header  Header
	out     *bufio.Writer
	classic *pcapgo.Writer // nil for pcapng
	links   []LinkType     // for pcapng, by interface number
	block   []byte
}

// NewWriter begins a plain capture of the given link type.
func NewWriter(output io.Writer, format Format, link LinkType) (*Writer, error) {
	return Header{Format: format, Link: link}.Begin(output)
}

// Begin starts a capture. Output is buffered, so call Flush at the end.
func (h Header) Begin(output io.Writer) (*Writer, error) {
	h.SnapLength = min(cmp.Or(h.SnapLength, SnapLength), SnapLength)
	w := &Writer{header: h, out: bufio.NewWriterSize(output, bufferBytes)}
	if h.Format == PcapNG {
		return w, errors.Join(w.writeSection(), w.writeInterface(h.Link))
	}

	// pcapgo's link type has only eight bits, so the true one is patched in.
	var header bytes.Buffer
	if err := pcapgo.NewWriterNanos(&header).WriteFileHeader(uint32(h.SnapLength), 0); err != nil {
		return nil, err
	}
	link := uint32(h.Link)
	if h.FCSBytes > 0 {
		link |= fileHasFCS | uint32(h.FCSBytes/2)<<fileFCSWordsShift
	}
	le.PutUint32(header.Bytes()[fileLinkTypeAt:], link)
	copy(header.Bytes()[fileReservedAt:], h.Maker.tag)
	w.classic = pcapgo.NewWriterNanos(w.out)
	_, err := header.WriteTo(w.out)
	return w, err
}

// Write adds a packet. A WireLength under len(p.Data), such as zero, means that it is whole.
func (w *Writer) Write(p *Packet) error {
	data, wireLength := p.Data[:min(len(p.Data), w.header.SnapLength)], max(p.WireLength, len(p.Data))
	switch {
	case p.Time.Unix() < 0:
		return fmt.Errorf("a capture cannot hold the time %v", p.Time.UTC())
	case w.classic == nil:
		return w.writePacketBlock(p, data, wireLength)
	case p.Link != w.header.Link:
		return fmt.Errorf("a pcap file holds one link type, and these packets have both %v and %v; write a .pcapng file", w.header.Link, p.Link)
	case p.FCSBytes > 0 && w.header.FCSBytes == 0: // the file has no way to say that only some frames have one
		wireLength = max(wireLength-int(p.FCSBytes), 0)
		data = data[:min(len(data), wireLength)]
	case p.FCSBytes != w.header.FCSBytes:
		wireLength += int(w.header.FCSBytes) // as if the snaplen had cut it off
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
	w.addOptions(option{optionApplication, []byte(cmp.Or(w.header.Maker.application, "sluice"))})
	return w.finishBlock()
}

func (w *Writer) writeInterface(link LinkType) error {
	const nanoseconds = 9
	w.links = append(w.links, link)
	w.startBlock(blockInterface, uint32(link), uint32(w.header.SnapLength))
	var description []byte
	if w.header.Recording.Direction != "" {
		description = []byte(w.header.Recording.String())
	}
	w.addOptions(option{optionName, []byte(w.header.Dev)}, option{optionDescription, description}, option{optionResolution, []byte{nanoseconds}})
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
	w.addOptions(option{optionComment, p.Comment[:min(len(p.Comment), math.MaxUint16)]}, option{optionFlags, w.flagsOf(p, make([]byte, 0, 4))})
	return w.finishBlock()
}

// flagsOf appends a packet's flags, unless none is set.
func (w *Writer) flagsOf(p *Packet, value []byte) []byte {
	flags := uint32(p.FCSBytes&flagFCSMask) << flagFCSShift
	switch {
	case w.header.Recording.Direction == "":
	case p.Inbound:
		flags |= flagInbound
	default:
		flags |= flagOutbound
	}
	if flags == 0 {
		return nil
	}
	return le.AppendUint32(value, flags)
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
