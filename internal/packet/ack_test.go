package packet

import (
	"bytes"
	"testing"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
)

func TestOnlyAnAckThatSaysNothingMoreIsSuperseded(t *testing.T) {
	type change func(*layers.TCP)
	option := func(kind layers.TCPOptionKind, words ...uint32) change {
		var data []byte
		for _, word := range words {
			data = be.AppendUint32(data, word)
		}
		return func(tcp *layers.TCP) {
			tcp.Options = append(tcp.Options, layers.TCPOption{OptionType: kind, OptionData: data})
		}
	}
	const sack, timestamps, unknown = layers.TCPOptionKindSACK, layers.TCPOptionKindTimestamps, 30
	none, withData := func(*layers.TCP) {}, func(tcp *layers.TCP) { tcp.Payload = []byte{1} }
	for name, c := range map[string]struct {
		earlier, later change
		want           bool
	}{
		"plain":                  {none, none, true},
		"by data":                {none, withData, true},
		"across the wrap":        {func(tcp *layers.TCP) { tcp.Ack = 1<<32 - 5 }, none, true},
		"newer timestamp":        {option(timestamps, 1, 0), option(timestamps, 2, 0), true},
		"SACK repeated":          {option(sack, 3000, 4000), option(sack, 5000, 6000, 3000, 4500), true},
		"SACK now acknowledged":  {option(sack, 1500, 2000), none, true},
		"SACK lacking":           {option(sack, 3000, 4000), option(sack, 3500, 4000), false},
		"SACK of a duplicate":    {option(sack, 100, 200), none, false},
		"older timestamp":        {option(timestamps, 2, 0), option(timestamps, 1, 0), false},
		"unknown option":         {option(unknown, 1), option(unknown, 1), false},
		"duplicate":              {none, func(tcp *layers.TCP) { tcp.Ack = 1000 }, false},
		"acknowledges less":      {none, func(tcp *layers.TCP) { tcp.Ack = 999 }, false},
		"data":                   {withData, none, false},
		"SYN":                    {func(tcp *layers.TCP) { tcp.SYN = true }, none, false},
		"FIN":                    {func(tcp *layers.TCP) { tcp.FIN = true }, none, false},
		"RST":                    {func(tcp *layers.TCP) { tcp.RST = true }, none, false},
		"PSH":                    {func(tcp *layers.TCP) { tcp.PSH = true }, none, false},
		"URG":                    {func(tcp *layers.TCP) { tcp.URG = true }, none, false},
		"other ECN flags":        {func(tcp *layers.TCP) { tcp.ECE = true }, none, false},
		"by another flow":        {none, func(tcp *layers.TCP) { tcp.DstPort++ }, false},
		"by one that has no ACK": {none, func(tcp *layers.TCP) { tcp.ACK = false }, false},
	} {
		for _, version := range []int{4, 6} {
			parse := func(number uint32, change change) (h Header, data []byte) {
				tcp := &layers.TCP{SrcPort: 1, DstPort: 2, ACK: true, Ack: number}
				change(tcp)
				data = build(t, ipLayer(version, layers.IPProtocolTCP), tcp, gopacket.Payload(tcp.Payload))
				h.Parse(data, IP, 0)
				return h, data
			}
			earlier, earlierData := parse(1000, c.earlier)
			if later, data := parse(2000, c.later); later.Supersedes(data, &earlier, earlierData) != c.want {
				t.Errorf("%s over IPv%d: want %v", name, version, c.want)
			}
		}
	}
}

func TestTunnelsOpenAndMayBeCutShort(t *testing.T) {
	inner := udpPacket(t, 4, 10)
	bridged := append(ethernet(0x08, 0), inner...)
	for name, c := range map[string]struct {
		proto  layers.IPProtocol
		header gopacket.SerializableLayer
		want   []byte
	}{
		"IP in IP":     {layers.IPProtocolIPv4, gopacket.Payload{}, inner},
		"GRE":          {layers.IPProtocolGRE, &layers.GRE{Protocol: layers.EthernetTypeIPv4, KeyPresent: true, SeqPresent: true}, inner},
		"bridging GRE": {layers.IPProtocolGRE, &layers.GRE{Protocol: layers.EthernetTypeTransparentEthernetBridging}, bridged},
		"ESP":          {layers.IPProtocolESP, gopacket.Payload(inner), nil},
	} {
		for _, version := range []int{4, 6} {
			data := build(t, ipLayer(version, c.proto), c.header, gopacket.Payload(c.want))
			for kept := len(data); kept >= 0; kept-- {
				var h Header
				h.Parse(data[:kept], IP, len(data))
				got, framing := h.Inner(data[:kept])
				if !bytes.HasPrefix(c.want, got) || kept == len(data) && (len(got) != len(c.want) || (framing == Ethernet) != (len(got) == len(bridged))) {
					t.Fatalf("%s over IPv%d, %d bytes: got %x", name, version, kept, got)
				}
			}
		}
	}
}
