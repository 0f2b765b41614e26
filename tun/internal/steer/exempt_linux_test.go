package steer

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"pgregory.net/rapid"

	"sluice/internal/lab/labtest"
	"sluice/internal/packet"
	"sluice/policy"
	"sluice/shaper"
	"sluice/tun/internal/netdev"
	"sluice/tun/internal/tuntest"
)

// Few values make rules overlap often. The IPv6 addresses differ in each of their words.
var (
	someIPv4 = []string{"192.0.2.1", "192.0.2.2", "192.0.2.200", "203.0.113.1"}
	someIPv6 = []string{"2001:db8::1", "2001:db8::ffff:0", "2001:db8::1:0:0", "2001:db8:1::", "2001:db8:ffff::5", "3fff::1"}
)

func drawItem(t *rapid.T, key string) string {
	switch key {
	case "src", "dst", "host":
		family := rapid.SampledFrom([][]string{someIPv4, someIPv6}).Draw(t, "family")
		low := rapid.IntRange(0, len(family)-1).Draw(t, "low")
		if rapid.Bool().Draw(t, "range") {
			return family[low] + "-" + rapid.SampledFrom(family[low:]).Draw(t, "high")
		}
		return fmt.Sprintf("%s/%d", family[low], rapid.IntRange(1, netip.MustParseAddr(family[low]).BitLen()).Draw(t, "bits"))
	case "proto":
		return rapid.SampledFrom([]string{"tcp", "udp", "icmp"}).Draw(t, "proto")
	case "length":
		return "0-500"
	}
	return rapid.SampledFrom([]string{"0", "1", "2", "1-2", "0-1"}).Draw(t, "number")
}

func drawClasses(t *rapid.T, table string, depth int) (text string) {
	keys := rapid.SampledFrom([]string{"src", "dst", "host", "proto", "sport", "dport", "port", "dscp", "vlan", "length"})
	for i := range rapid.IntRange(1, 3).Draw(t, "classes") {
		var rules []string
		for range rapid.IntRange(0, 2).Draw(t, "rules") {
			var conditions []string
			for _, key := range rapid.SliceOfNDistinct(keys, 1, 2, rapid.ID).Draw(t, "keys") {
				conditions = append(conditions, fmt.Sprintf(`%s = "%s%s"`, key, rapid.SampledFrom([]string{"", "!"}).Draw(t, "negation"), drawItem(t, key)))
			}
			rules = append(rules, "{"+strings.Join(conditions, ", ")+"}")
		}
		text += fmt.Sprintf("[[%s]]\nname = 'c%d'\n", table, i)
		if rules != nil {
			text += "match = [" + strings.Join(rules, ", ") + "]\n"
		}
		switch kind := rapid.IntRange(0, 5).Draw(t, "kind"); {
		case kind < 3:
			text += "exempt = true\n"
		case kind == 3:
			text += "exempt = true\nset_dscp = 'EF'\n"
		case kind == 4 && depth > 0:
			text += drawClasses(t, table+".class", depth-1)
		}
	}
	return text
}

// drawFrame returns a TCP, UDP or ICMP frame, and the payload of its segments if it is a super-packet.
func drawFrame(t *rapid.T) (frame []byte, segmentBytes int) {
	small := func(name string) uint8 { return rapid.Uint8Range(0, 3).Draw(t, name) }
	var transport gopacket.SerializableLayer = &layers.UDP{SrcPort: layers.UDPPort(small("sport")), DstPort: layers.UDPPort(small("dport"))}
	proto := layers.IPProtocolUDP
	if rapid.Bool().Draw(t, "tcp") {
		options := slices.Repeat([]layers.TCPOption{{OptionType: layers.TCPOptionKindNop}}, 4*int(small("options")))
		proto, transport = layers.IPProtocolTCP, &layers.TCP{SrcPort: layers.TCPPort(small("sport")), DstPort: layers.TCPPort(small("dport")), Options: options}
	}
	segmentBytes = rapid.SampledFrom([]int{0, 100, 500}).Draw(t, "segment")
	if small("icmp") == 0 {
		proto, transport, segmentBytes = layers.IPProtocolICMPv4, &layers.ICMPv4{}, 0
	}
	address := func(among []string) []byte {
		return netip.MustParseAddr(rapid.SampledFrom(among).Draw(t, "address")).AsSlice()
	}
	link, class := &layers.Ethernet{SrcMAC: tuntest.SourceMAC, DstMAC: tuntest.StrangeMAC, EthernetType: layers.EthernetTypeIPv4}, small("dscp")<<2|small("ecn")
	var ip gopacket.SerializableLayer = &layers.IPv4{Version: 4, TOS: class, Flags: layers.IPv4DontFragment, Protocol: proto, SrcIP: address(someIPv4), DstIP: address(someIPv4)}
	if rapid.Bool().Draw(t, "ipv6") {
		link.EthernetType, ip = layers.EthernetTypeIPv6, &layers.IPv6{Version: 6, TrafficClass: class, FlowLabel: 0xfffff, NextHeader: proto, SrcIP: address(someIPv6), DstIP: address(someIPv6)}
	}
	payload := make([]byte, rapid.SampledFrom([]int{0, 1, 100, 101, 1000, 1399}).Draw(t, "payload"))
	buffer := gopacket.NewSerializeBuffer()
	if err := gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true}, link, ip, transport, gopacket.Payload(payload)); err != nil {
		t.Fatal(err)
	}
	return buffer.Bytes(), segmentBytes
}

// viaEngine returns what the daemon would make of the frame.
func viaEngine(p *policy.Policy, frame []byte, segmentBytes int) *shaper.Packet {
	offered := offerable(frame, segmentBytes, packet.Context{})
	shaper.New(p, shaper.Options{}).Offer(0, offered)
	return offered
}

func TestTheKernelKeepsAndCountsWhatTheEngineWouldExempt(t *testing.T) {
	link := looseLink(t, netdev.Egress)
	keptFrames := 0
	rapid.Check(t, func(r *rapid.T) {
		overhead := rapid.SampledFrom([]string{"none", "ethernet", "pppoe-llcsnap", "pppoe-ptm"}).Draw(r, "overhead")
		text := fmt.Sprintf("[egress]\nrate = '1gbit'\noverhead = '%s'\n%s", overhead, drawClasses(r, "egress.class", 2))
		p := tuntest.Resolve(t, text)
		rules := p.ExemptRules()
		exemptions := labtest.Must(link.Tables.LoadExemptions(rules, nil))(t)
		link.Tables.Exempt(exemptions)

		for range 30 {
			frame, segmentBytes := drawFrame(r)
			damaged := rapid.IntRange(0, 3).Draw(r, "damage") == 0
			if damaged {
				frame[rapid.IntRange(14, 47).Draw(r, "at")] = rapid.Byte().Draw(r, "byte")
			}
			link.Beat()
			verdict, _, _ := run(t, link.programs.SluiceSteer, frame, skb{SegmentBytes: uint32(segmentBytes)})
			want, kept := viaEngine(p, frame, segmentBytes), false
			exempt := p.Classes[want.ClassID].Exempt && !p.Classes[want.ClassID].Rewrite
			exemptions.Collect(func(class int, packets, bytes int64) {
				if packets == 0 {
					return
				}
				kept = true
				keptFrames++
				if class = rules.Classes[class]; !exempt || class != int(want.ClassID) || int(packets) != want.Segments || int(bytes) != want.Cost {
					r.Fatalf("%s\n%x\nwas kept as %d packets and %d bytes of class %d; the engine has %+v", text, frame, packets, bytes, class, want)
				}
			})
			if kept != (verdict == verdictNext) {
				r.Fatalf("%s\n%x\nhas the verdict %d, and was counted: %t", text, frame, verdict, kept)
			}
			if exempt && !kept && !damaged && !strings.Contains(text, "length") {
				r.Fatalf("%s\n%x\nis exempt, but was left to the engine", text, frame)
			}
		}
	})
	if keptFrames == 0 {
		t.Error("no frame was kept")
	}
}

func nthHost(n int) netip.Addr {
	return netip.MustParseAddr(fmt.Sprintf("2001:db8:%x::%x", n%7+1, 2*n))
}

func manyExemptHosts(count int) string {
	var text strings.Builder
	text.WriteString("[egress]\nrate = '1mbit'\n")
	for i := range count {
		fmt.Fprintf(&text, "[[egress.class]]\nname = 'c%d'\nexempt = true\nmatch = [{ host = '%v' }, { port = %d }]\n", i, nthHost(i), 1000+i)
	}
	return text.String()
}

func TestThousandsOfExemptClassesStayInTheKernel(t *testing.T) {
	const classes = 10000
	link, p := looseLink(t, netdev.Egress), tuntest.Resolve(t, manyExemptHosts(classes))
	rules := p.ExemptRules()
	if rules.Incomplete || len(rules.Classes) != classes {
		t.Fatalf("only %d classes are in the kernel", len(rules.Classes))
	}
	exemptions := labtest.Must(link.Tables.LoadExemptions(rules, nil))(t)
	link.Tables.Exempt(exemptions)
	for i := range classes {
		link.Beat()
		// Three rules match, of which the first in the file must win.
		run(t, link.programs.SluiceSteer, tuntest.Datagram(nthHost(classes-1), nthHost(i), uint16(1000+min(i+1, classes-1)), 52), skb{})
	}
	exemptions.Collect(func(class int, packets, bytes int64) {
		if packets != 1 || bytes != 100 {
			t.Fatalf("%s counted %d packets and %d bytes, want 1 and 100", p.Classes[rules.Classes[class]].Name, packets, bytes)
		}
	})
}

func TestRulesPastTheBoundAreLeftToTheEngineAndSaidToBe(t *testing.T) {
	// Each range of sources holds all before it, and each has ports of its own.
	var text strings.Builder
	text.WriteString("[egress]\nrate = '1mbit'\n")
	for i := range 1200 {
		fmt.Fprintf(&text, "[[egress.class]]\nname = 'c%d'\nexempt = true\nmatch = { src = '2001:db8::-2001:db8::%x', dport = %d }\n", i, i, 2*i)
	}
	if rules := tuntest.Resolve(t, text.String()).ExemptRules(); !rules.Incomplete || len(rules.Classes) != 600 {
		t.Errorf("%d classes are in the kernel, and Incomplete is %t; want the first 600, and true", len(rules.Classes), rules.Incomplete)
	}
}

func BenchmarkSteer(b *testing.B) {
	for _, classes := range []int{0, 1, 10000} {
		b.Run(fmt.Sprint(classes, " exempt classes"), func(b *testing.B) {
			link := looseLink(b, netdev.Egress)
			link.Tables.Exempt(labtest.Must(link.Tables.LoadExemptions(tuntest.Resolve(b, manyExemptHosts(classes)).ExemptRules(), nil))(b))
			link.programs.shared.SteerUntil = math.MaxInt64
			_, each, err := link.programs.SluiceSteer.Benchmark(tuntest.Datagram(a6, nthHost(0), 9, 52), b.N, b.ResetTimer)
			labtest.Check(b, err)
			b.ReportMetric(float64(each), "ns/op")
		})
	}
}
