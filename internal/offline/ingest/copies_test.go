package ingest_test

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"slices"
	"testing"
	"time"

	"sluice/internal/offline/ingest"
	"sluice/internal/offline/ingest/internal/dissect"
	"sluice/internal/offline/pcap"
	"sluice/internal/offline/replay"
	"sluice/internal/offline/sample"
)

// A router's interfaces.
const port, bridge, uplink = 2, 3, 4

// routerCapture is what "tcpdump -i any" sees on a router.
type routerCapture struct {
	link    pcap.LinkType
	packets []pcap.Packet
}

// add puts an Ethernet frame's packet on an interface, with its TTL one less if it is leaving.
func (c *routerCapture) add(at time.Duration, index, kind byte, id uint16, frame pcap.Packet) {
	etherType, ip, ttlAt := frame.Data[12:14], slices.Clone(frame.Data[14:]), 7
	if ip[0]>>4 == 4 {
		binary.BigEndian.PutUint16(ip[4:], id)
		ttlAt = 8
	}
	if kind == dissect.Outgoing {
		ip[ttlAt]--
	}
	mac := []byte{2, 0, 0, 0, kind, index / uplink, 0, 0} // the port and the bridge see the same
	header := slices.Concat([]byte{0, kind, 0, 1, 0, 6}, mac, etherType)
	if c.link == pcap.LinkCooked2 {
		header = slices.Concat(etherType, []byte{0, 0, 0, 0, 0, index, 0, 1, kind, 6}, mac)
	}
	c.packets = append(c.packets, pcap.Packet{Time: sample.Start.Add(at), Link: c.link, Data: append(header, ip...)})
}

// upload has a packet cross the bridge, and leave after a wait.
func (c *routerCapture) upload(at, wait time.Duration, id uint16, inside, outside pcap.Packet) {
	c.add(at, port, 0, id, inside)
	c.add(at+5*time.Microsecond, bridge, 0, id, inside)
	c.add(at+10*time.Microsecond+wait, uplink, dissect.Outgoing, id, outside)
}

func (c *routerCapture) download(at time.Duration, id uint16, outside, inside pcap.Packet) {
	c.add(at, uplink, 0, id, outside)
	c.add(at+5*time.Microsecond, bridge, dissect.Outgoing, id, inside)
	c.add(at+10*time.Microsecond, port, dissect.Outgoing, id, inside)
}

func (c *routerCapture) file() []byte {
	slices.SortStableFunc(c.packets, func(a, b pcap.Packet) int { return a.Time.Compare(b.Time) })
	return sample.File(pcap.Pcap, c.packets...)
}

func TestAPacketCountsOnceHoweverManyInterfacesItCrossed(t *testing.T) {
	const ms, lan, wan, far = time.Millisecond, "192.0.2.10:1000", "198.51.100.1:61000", "203.0.113.1:443"
	const lan6, far6 = "[2001:db8:1::10]:1000", "[2001:db8:2::1]:443"
	for name, test := range map[string]struct {
		packets, bytes int64
		traffic        func(c *routerCapture)
	}{
		"behind NAT and a long queue": {100, 100_000, func(c *routerCapture) {
			inside, outside := sample.TCP(lan, far), sample.TCP(wan, far)
			for i := range time.Duration(100) {
				c.upload(i*ms, i*20*ms, uint16(i+1), inside.Packet(0, 1000), outside.Packet(0, 1000))
			}
		}},
		"retransmissions": {6, 6000, func(c *routerCapture) {
			v4, v6 := sample.TCP(lan, far).Packet(0, 1000), sample.TCP(lan6, far6).Packet(0, 1000)
			for i, at := range []time.Duration{0, ms / 10, 200 * ms} {
				c.upload(at, 0, uint16(i+1), v4, v4)
				c.upload(at+ms/20, 0, 0, v6, v6)
			}
		}},
		"equal datagrams with no id": {51, 6000, func(c *routerCapture) {
			data, datagram := sample.TCP(lan6, far6).Packet(0, 1000), sample.UDP(lan6, far6).Packet(0, 100)
			c.upload(0, 0, 0, data, data)
			for i := range time.Duration(50) {
				c.upload(ms+i*20*time.Microsecond, 10*ms, 0, datagram, datagram)
			}
		}},
		"a host that only receives": {50, 5000, func(c *routerCapture) {
			for i := range time.Duration(50) {
				c.add(i*time.Microsecond, uplink, 0, 0, sample.UDP(far6, lan6).Packet(0, 100))
			}
		}},
		"equal datagrams from two hosts": {2, 200, func(c *routerCapture) {
			c.add(0, port, 0, 0, sample.UDP(lan, far).Packet(0, 100))
			c.add(0, uplink, 0, 0, sample.UDP(wan, far).Packet(0, 100))
		}},
		"a super-packet that leaves as segments": {1, 3040, func(c *routerCapture) {
			c.add(0, port, 0, 7, sample.TCP(lan, far).Packet(0, 3040))
			outside := sample.TCP(wan, far)
			for i := range uint16(3) {
				c.add(time.Duration(i+1)*ms, uplink, dissect.Outgoing, 7+i, outside.Packet(0, 1040))
			}
		}},
		"a datagram that leaves as fragments": {1, 2020, func(c *routerCapture) {
			c.add(0, port, 0, 7, sample.UDP(lan, far).Packet(0, 2020))
			for _, place := range []uint16{0x2000, 1000 / 8} {
				fragment := sample.UDP(wan, far).Packet(0, 1020)
				binary.BigEndian.PutUint16(fragment.Data[14+6:], place)
				c.add(ms, uplink, dissect.Outgoing, 7, fragment)
			}
		}},
	} {
		for _, link := range []pcap.LinkType{pcap.LinkCooked, pcap.LinkCooked2} {
			capture := routerCapture{link: link}
			test.traffic(&capture)
			if got := run(t, capture.file(), ingest.View{}, `rate = "10gbit"`, replay.Options{}).Total; got.Packets.In != test.packets || got.Bytes.In != test.bytes {
				t.Errorf("%s, %v: %d packets and %d bytes, want %d and %d", name, link, got.Packets.In, got.Bytes.In, test.packets, test.bytes)
			}
		}
	}
}

func TestTheCopyThatCountsHasTheLocalAddress(t *testing.T) {
	const lan, wan, far = "192.0.2.10:1000", "198.51.100.1:61000", "203.0.113.1:443"
	capture := routerCapture{link: pcap.LinkCooked2}
	capture.upload(0, 0, 1, sample.TCP(lan, far).Packet(0, 100), sample.TCP(wan, far).Packet(0, 100))
	capture.download(time.Second, 1, sample.TCP(far, wan).Packet(0, 1000), sample.TCP(far, lan).Packet(0, 1000))
	host := netip.MustParsePrefix("192.0.2.10/32")
	source, err := ingest.NewSource(bytes.NewReader(capture.file()), ingest.View{Local: []netip.Prefix{host}})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for a, err := source.Next(); a != nil && err == nil; a, err = source.Next() {
		got = append(got, a.Direction.String()+" to "+a.Header.Dst(a.Frame()).String())
	}
	if want := []string{"egress to 203.0.113.1", "ingress to 192.0.2.10"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
