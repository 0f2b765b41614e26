package replay

import (
	"io"
	"time"

	"sluice/internal/offline/pcap"
	"sluice/shaper"
)

// shapedCapture writes the packets that left.
type shapedCapture struct {
	output io.Writer
	format pcap.Format
	origin time.Time
	writer *pcap.Writer // made at the first packet, whose link type it takes

	comment []byte // reused
}

func (s *shapedCapture) begin(link pcap.LinkType) (err error) {
	if s.writer == nil {
		s.writer, err = pcap.NewWriter(s.output, s.format, link)
	}
	return err
}

func (s *shapedCapture) write(p *shaper.Packet) error {
	record := pcap.Packet{Time: s.origin.Add(p.Departure), Data: p.Data, WireLength: p.WireLength, Link: packetID(p.ID).link()}
	if s.format == pcap.PcapNG {
		s.comment = append(append(s.comment[:0], p.Verdict.String()...), ", delay "...)
		s.comment = append(s.comment, queueDelay(p).String()...)
		if p.LinkDelay != 0 {
			s.comment = append(append(s.comment, ", link "...), p.LinkDelay.String()...)
		}
		record.Comment = s.comment
	}
	if err := s.begin(record.Link); err != nil {
		return err
	}
	return s.writer.Write(&record)
}
