// Package recorder turns the frames that a daemon streams into a capture file.
package recorder

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"os/user"
	"strings"

	"sluice/internal/daemon/control"
	"sluice/internal/offline/pcap"
	"sluice/internal/packet"
)

const streamBufferBytes = 1 << 20

// Result counts a recording.
type Result struct {
	Written uint64 // packets
	Missed  uint64 // frames that the daemon left out
}

type recorder struct {
	Result
	limit   uint64
	file    *pcap.Writer
	link    pcap.LinkType
	framing packet.Framing // without the virtio header
	segment []byte
	comment []byte
	users   map[string]string // by uid, as the word that names them
}

// Copy writes the stream's packets until it ends or, unless that is zero, limit
// is reached. However it ends, the output holds only whole packets.
func Copy(output io.Writer, format pcap.Format, dev string, stream io.Reader, limit uint64) (Result, error) {
	buffered := bufio.NewReaderSize(stream, streamBufferBytes)
	var record control.Record
	err := record.Read(buffered)
	if err != nil {
		return Result{}, err
	}
	r := recorder{limit: cmp.Or(limit, ^uint64(0)), link: pcap.LinkRaw, framing: packet.IP, users: map[string]string{}}
	if record.Framing == packet.Ethernet || record.Framing == packet.VirtioEthernet {
		r.link, r.framing = pcap.LinkEthernet, packet.Ethernet
	}
	if words := strings.Fields(string(record.Note)); len(words) > 0 {
		r.file, err = pcap.NewRecordingWriter(output, r.link, dev, pcap.Recording{Direction: words[0], Keys: words[1:]})
	} else {
		r.file, err = pcap.NewWriter(output, format, r.link)
	}
	if err != nil {
		return Result{}, err
	}
	for err == nil && r.Written < r.limit {
		// A reader at the end of a pipe should see packets as they come.
		if buffered.Buffered() == 0 {
			if err := r.file.Flush(); err != nil {
				return r.Result, err
			}
		}
		if err = record.Read(buffered); err == nil {
			err = r.write(&record)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return r.Result, cmp.Or(r.file.Flush(), err)
}

func (r *recorder) write(record *control.Record) error {
	if r.Missed = record.Missed; len(record.Frame) == 0 {
		return nil
	}
	r.comment = append(append(r.comment[:0], r.userIn(record.Note)...), record.Note...)
	var header packet.Header
	header.Parse(record.Frame, record.Framing, 0)
	frame, segmentBytes := record.Frame, header.SegmentBytes()
	if record.Framing != r.framing {
		frame = packet.WithoutVirtio(frame)
	}
	// Without the virtio header, cutting finishes each segment's checksum.
	header.Parse(frame, r.framing, 0)
	header.SetSegmentBytes(frame, segmentBytes)
	count, _, _ := header.Segments()
	for i := 0; i < count && r.Written < r.limit; i++ {
		data := frame
		if count > 1 {
			r.segment = append(r.segment[:0], make([]byte, header.PieceBytes(1))...)
			data, _ = header.Cut(r.segment, frame, i, 1)
		}
		if err := r.file.Write(&pcap.Packet{Time: record.Time, Data: data, Link: r.link, Comment: r.comment}); err != nil {
			return err
		}
		r.Written++
	}
	return nil
}

// userIn names the user whose uid begins a note, since on another machine that number may be someone else's.
func (r *recorder) userIn(note []byte) string {
	first, _, _ := bytes.Cut(note, []byte(" "))
	uid, owned := bytes.CutPrefix(first, []byte("uid="))
	word, known := r.users[string(uid)]
	if owned && !known {
		if found, err := user.LookupId(string(uid)); err == nil && !strings.Contains(found.Username, " ") {
			word = "user=" + found.Username + " "
		}
		r.users[string(uid)] = word
	}
	return word
}
