package packet

import (
	"net"
	"slices"
	"testing"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
)

func TestEveryFramingLeadsToTheSamePacket(t *testing.T) {
	for version, codes := range map[int]struct{ high, low, ppp, family byte }{4: {0x08, 0x00, 0x21, 2}, 6: {0x86, 0xdd, 0x57, 30}} {
		ip, high, low := udpPacket(t, version, 3), codes.high, codes.low
		label := ethernet(0x88, 0x47, 0, 2, 1, 64)
		for name, c := range map[string]struct {
			framing Framing
			link    []byte
			vlan    uint16
		}{
			"bare":              {IP, nil, 0},
			"ethernet":          {Ethernet, ethernet(high, low), 0},
			"vlan":              {Ethernet, ethernet(0x81, 0, 0xe0, 7, high, low), 7},
			"qinq":              {Ethernet, ethernet(0x88, 0xa8, 0, 9, 0x81, 0, 0, 7, high, low), 9},
			"pppoe":             {Ethernet, ethernet(0x88, 0x64, 0x11, 0, 0, 1, 0, 0, 0, codes.ppp), 0},
			"compressed pppoe":  {Ethernet, ethernet(0x88, 0x64, 0x11, 0, 0, 1, 0, 0, codes.ppp), 0},
			"two labels":        {Ethernet, ethernet(0x88, 0x47, 0, 1, 0, 64, 0, 2, 1, 64), 0},
			"pseudowire":        {Ethernet, slices.Concat(label, ethernet(high, low)), 0},
			"control word":      {Ethernet, slices.Concat(label, make([]byte, 4), ethernet(0x81, 0, 0, 7, high, low)), 0},
			"MAC like IPv4":     {Ethernet, slices.Concat(label, []byte{0x45}, ethernet(high, low)[1:]), 0},
			"MAC like IPv6":     {Ethernet, slices.Concat(label, []byte{0x60}, ethernet(high, low)[1:]), 0},
			"ethertype":         {EtherType, []byte{high, low}, 0},
			"ppp":               {PPP, []byte{0, codes.ppp}, 0},
			"snap":              {Ethernet, ethernet(0, 99, 0xaa, 0xaa, 3, 0, 0, 0, high, low), 0},
			"cooked":            {Cooked, append(make([]byte, 14), high, low), 0},
			"cooked 2":          {Cooked2, append([]byte{high, low}, make([]byte, 18)...), 0},
			"loopback":          {Loopback, []byte{codes.family, 0, 0, 0}, 0},
			"loopback, swapped": {Loopback, []byte{0, 0, 0, codes.family}, 0},
			"virtio":            {VirtioEthernet, append(make([]byte, VirtioBytes), ethernet(high, low)...), 0},
		} {
			padding := make([]byte, 15)
			data := slices.Concat(c.link, ip, padding)
			var h Header
			h.Parse(data, c.framing, 0)
			wantSrc := map[int]string{4: "192.0.2.1", 6: "2001:db8::1"}[version]
			if h.Bypass || h.Length != len(ip) || h.VLAN != c.vlan || h.SrcPort != 1000 || h.DstPort != 2000 || h.Src(data).String() != wantSrc {
				t.Errorf("IPv%d, %s: %+v", version, name, h)
			}
		}
	}
}

func TestAnAddressThatReadsAsAnEtherTypeMakesNoPseudowire(t *testing.T) {
	ip := ipLayer(4, layers.IPProtocolUDP).(*layers.IPv4)
	ip.SrcIP = []byte{0x86, 0xdd, 0x60, 0}
	var h Header
	if h.Parse(append(ethernet(0x88, 0x47, 0, 2, 1, 64), build(t, ip, make(gopacket.Payload, 80))...), Ethernet, 0); h.Version != 4 || h.Length != 100 {
		t.Errorf("%+v", h)
	}
}

func TestPortsBehindExtensionsAndInFragments(t *testing.T) {
	udp := []byte{3, 232, 7, 208, 0, 8, 0, 0}
	ipv6 := func(first layers.IPProtocol, extensions ...byte) []byte {
		return build(t, ipLayer(6, first), gopacket.Payload(append(extensions, udp...)))
	}
	ipv4 := func(flags layers.IPv4Flag, offset uint16) []byte {
		ip := ipLayer(4, layers.IPProtocolUDP).(*layers.IPv4)
		ip.Flags, ip.FragOffset = flags, offset
		return build(t, ip, gopacket.Payload(udp))
	}
	for name, c := range map[string]struct {
		data            []byte
		ports, fragment bool
	}{
		"options and routing":  {ipv6(60, 43, 0, 0, 0, 0, 0, 0, 0, 17, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0), true, false},
		"authentication":       {ipv6(51, 17, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0), true, false},
		"atomic IPv6 fragment": {ipv6(44, 17, 0, 0, 0, 0, 0, 0, 1), true, false},
		"first IPv6 fragment":  {ipv6(44, 17, 0, 0, 1, 0, 0, 0, 1), true, true},
		"later IPv6 fragment":  {ipv6(44, 17, 0, 0, 8, 0, 0, 0, 1), false, true},
		"first IPv4 fragment":  {ipv4(layers.IPv4MoreFragments, 0), true, true},
		"later IPv4 fragment":  {ipv4(0, 1), false, true},
		"IPv4, don't fragment": {ipv4(layers.IPv4DontFragment, 0), true, false},
	} {
		var h Header
		h.Parse(c.data, IP, 0)
		if h.Proto != ProtoUDP || h.HasPorts != c.ports || h.Fragment != c.fragment || c.ports && h.DstPort != 2000 {
			t.Errorf("%s: %+v", name, h)
		}
	}
}

func TestOnlyNonIPAndNeighbourDiscoveryBypass(t *testing.T) {
	var h Header
	if h.Parse(ethernet(0x08, 0x06, 0, 1), Ethernet, 0); !h.Bypass {
		t.Error("ARP is shaped")
	}
	if h.Parse(ethernet(0x08, 0x00, 0xff, 0xff), Ethernet, 0); h.Bypass || h.Length != 2 {
		t.Errorf("a malformed IP packet escapes: %+v", h)
	}
	for kind := 128; kind < 140; kind++ {
		for _, c := range []struct {
			hopLimit, code uint8
			linkLocal      bool
			bytes          int
			want           bool
		}{
			{255, 0, true, 1000, kind >= 133 && kind <= 137},
			{255, 0, false, 32, kind == 135 || kind == 136},
			{255, 0, false, 1000, false},
			{254, 0, true, 32, false},
			{255, 1, true, 32, false},
		} {
			ip := ipLayer(6, layers.IPProtocolICMPv6).(*layers.IPv6)
			if ip.HopLimit = c.hopLimit; c.linkLocal {
				ip.SrcIP = net.ParseIP("fe80::1")
			}
			h.Parse(build(t, ip, append(gopacket.Payload{byte(kind), c.code}, make([]byte, c.bytes-2)...)), IP, 0)
			if h.Bypass != c.want {
				t.Errorf("ICMPv6 type %d, %+v: bypass is %v", kind, c, h.Bypass)
			}
		}
	}
}

func TestLength(t *testing.T) {
	withLength := func(length uint16) []byte {
		frame := append(ethernet(8, 0), udpPacket(t, 4, 972)...)
		be.PutUint16(frame[16:], length)
		return frame
	}
	for name, c := range map[string]struct {
		data             []byte
		wireLength, want int
	}{
		"cut short":                  {withLength(1000)[:20], 1014, 1000},
		"cut before the length":      {withLength(1000)[:15], 1014, 1000},
		"left to the network card":   {withLength(0)[:96], 80014, 80000},
		"live, and claims more":      {withLength(65535), 0, 1000},
		"live, and claims far less":  {withLength(28), 0, 1000},
		"captured without a payload": {withLength(1000)[:42], 42, 1000},
	} {
		var h Header
		if h.Parse(c.data, Ethernet, c.wireLength); h.Length != c.want {
			t.Errorf("%s: length %d, want %d", name, h.Length, c.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(udpPacket(f, 4, 10), uint8(IP), uint16(0))
	f.Add(append(ethernet(0x81, 0, 0, 1, 0x86, 0xdd), udpPacket(f, 6, 10)...), uint8(Ethernet), uint16(1500))
	f.Add(withVirtio(nil, udpPacket(f, 6, 100), gsoUDP, 30), uint8(VirtioIP), uint16(0))
	f.Fuzz(func(t *testing.T, data []byte, framing uint8, wireLength uint16) {
		var h, marked Header
		if h.Parse(data, Framing(framing), int(wireLength)); h.Bypass {
			return
		}
		if count, full, last := h.Segments(); count < 1 || last < 1 || last > full {
			t.Fatalf("%d segments of %d bytes, the last of %d", count, full, last)
		}
		if h.Src(data).IsValid() != (h.Version != 0) || h.Dst(data).IsValid() != (h.Version != 0) {
			t.Fatalf("addresses disagree with %+v", h)
		}
		data = slices.Clone(data)
		h.SetDSCP(data, 46)
		if marked.Parse(data, Framing(framing), int(wireLength)); h.Version != 0 {
			h.DSCP = 46
		}
		if marked != h {
			t.Fatalf("marking made %+v of %+v", marked, h)
		}
	})
}
