package replay

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"time"

	"sluice/internal/offline/pcap"
	"sluice/internal/packet"
	"sluice/policy"
)

// View says how to see a capture's packets.
type View struct {
	// Local, if set, makes what comes from these addresses egress and all else ingress.
	Local []netip.Prefix
	// MTU, if set, cuts longer TCP packets into their segments.
	MTU int
}

// Arrival is one packet as the shaper will meet it.
type Arrival struct {
	pcap.Packet
	Header    packet.Header
	Framing   packet.Framing
	At        time.Duration    // since the first packet
	Origin    time.Time        // what to stamp on time zero
	Direction policy.Direction // always egress unless View.Local is set
	Continues bool             // it is a segment of the same captured frame as the one before
}

// Source turns a capture into arrivals.
type Source struct {
	input    watchedInput
	view     View
	reader   *pcap.Reader
	timeline *pcap.Timeline
	damage   error

	frame, segment        Arrival
	segmentsCut, segments int // of the frame
	segmentBuffer         []byte

	notLocal int64 // IP packets neither from nor to a local address
}

// watchedInput gives notice of each read, which may block on a pipe.
type watchedInput struct {
	io.Reader
	beforeRead func()
}

func (in *watchedInput) Read(buffer []byte) (int, error) {
	in.beforeRead()
	return in.Reader.Read(buffer)
}

// NewSource reads the capture's header.
func NewSource(input io.Reader, view View) (*Source, error) {
	s := &Source{input: watchedInput{input, func() {}}, view: view}
	reader, err := pcap.NewReader(&s.input)
	if err != nil {
		return nil, err
	}
	s.reader, s.timeline = reader, pcap.NewTimeline(reader)
	return s, nil
}

// Next returns the next arrival, valid until the next call, or nil at the end.
// Damage ends a capture without an error, so that what came before still counts: ask Damage.
func (s *Source) Next() (*Arrival, error) {
	if s.segmentsCut < s.segments {
		return s.cutSegment(), nil
	}
	frame := &s.frame
	var err error
	if frame.At, err = s.timeline.Read(&frame.Packet); err != nil {
		return nil, s.end(err)
	}
	frame.Origin = s.timeline.Origin()
	frame.Framing, _ = frame.Link.Framing()
	frame.Header.Parse(frame.Data, frame.Framing, frame.WireLength)
	if s.view.Local != nil {
		frame.Direction = s.directionOf(frame)
	}
	if s.view.MTU > 0 && frame.Header.Length > s.view.MTU {
		frame.Header.Divide(frame.Data, s.view.MTU)
		if count, _, _ := frame.Header.Segments(); count > 1 {
			s.segmentsCut, s.segments = 0, count
			return s.cutSegment(), nil
		}
	}
	return frame, nil
}

func (s *Source) end(err error) error {
	if _, damaged := errors.AsType[*pcap.DamageError](err); damaged {
		s.damage = err
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func (s *Source) directionOf(frame *Arrival) policy.Direction {
	isLocal := func(address netip.Addr) bool {
		return slices.ContainsFunc(s.view.Local, func(local netip.Prefix) bool { return local.Contains(address) })
	}
	if isLocal(frame.Header.Src(frame.Data)) {
		return policy.Egress
	}
	if dst := frame.Header.Dst(frame.Data); dst.IsGlobalUnicast() && !isLocal(dst) {
		s.notLocal++
	}
	return policy.Ingress
}

func (s *Source) cutSegment() *Arrival {
	frame, segment := &s.frame, &s.segment
	if room := frame.Header.PieceBytes(1); room > len(s.segmentBuffer) {
		s.segmentBuffer = make([]byte, room)
	}
	*segment = *frame
	segment.Data, segment.Header = frame.Header.Cut(s.segmentBuffer, frame.Data, s.segmentsCut, 1)
	segment.WireLength, segment.Continues = segment.Header.LinkBytes()+segment.Header.Length, s.segmentsCut > 0
	s.segmentsCut++
	return segment
}

// Format returns the capture's format.
func (s *Source) Format() pcap.Format { return s.reader.Format() }

// Damage returns why the capture ended early, or nil if it did not.
func (s *Source) Damage() error { return s.damage }

// Warnings describes what was strange about the packets so far.
func (s *Source) Warnings() []string {
	warnings := s.timeline.Warnings()
	if s.notLocal > 0 {
		warnings = append(warnings, fmt.Sprintf("%s neither from nor to a --local address, and counted as ingress; is an IPv4 or IPv6 address missing?", packetsAre(s.notLocal)))
	}
	if s.damage != nil {
		warnings = append(warnings, s.damage.Error()+"; these results cover the packets before it")
	}
	return warnings
}

func packetsAre(count int64) string {
	if count == 1 {
		return "1 packet is"
	}
	return fmt.Sprint(count, " packets are")
}
