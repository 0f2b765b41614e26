// Package tuntest holds what the tests of package tun and of those below it share.
package tuntest

import (
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"

	"sluice/internal/lab/labtest"
	"sluice/policy"
)

// The addresses of crafted frames. No interface has either.
var (
	SourceMAC  = net.HardwareAddr{2, 0, 0, 0, 0, 0x99}
	StrangeMAC = net.HardwareAddr{2, 0, 0, 0, 0, 0x77}
)

// Datagram returns an Ethernet frame of UDP over IPv6.
func Datagram(from, to netip.Addr, port uint16, payloadBytes int) []byte {
	link := &layers.Ethernet{SrcMAC: SourceMAC, DstMAC: StrangeMAC, EthernetType: layers.EthernetTypeIPv6}
	ip := &layers.IPv6{Version: 6, NextHeader: layers.IPProtocolUDP, SrcIP: from.AsSlice(), DstIP: to.AsSlice()}
	buffer := gopacket.NewSerializeBuffer()
	if err := gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true},
		link, ip, &layers.UDP{DstPort: layers.UDPPort(port)}, make(gopacket.Payload, payloadBytes)); err != nil {
		panic(err)
	}
	return buffer.Bytes()
}

// Resolve returns the egress policy of a configuration.
func Resolve(t testing.TB, text string) *policy.Policy {
	return labtest.Must(labtest.Must(policy.Parse("test.toml", []byte(text)))(t).Resolve(policy.Egress, 1500))(t)
}

// WantRefusal checks that err is one line that holds says, and that it matches kind unless that is nil.
func WantRefusal(t *testing.T, err, kind error, says string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "\n") || (kind != nil && !errors.Is(err, kind)) {
		t.Errorf("got the error %v; want one line with %q, of the kind %v", err, says, kind)
	}
}
