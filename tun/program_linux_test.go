package tun

import (
	"bytes"
	"net/netip"
	"slices"
	"sync"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"

	"sluice/internal/lab/labtest"
	"sluice/internal/packet"
)

// These tests run the programs on crafted packets, which go nowhere.

const (
	verdictNext     = -1
	verdictDrop     = 2
	verdictRedirect = 7
)

// skb is struct __sk_buff, with the fields that a test run may set.
type skb struct {
	_            [2]uint32
	Mark         uint32
	_            [5]uint32
	Priority     uint32
	_            [2]uint32
	_            uint32
	CB           [5]uint32
	_            [27]uint32
	SegmentBytes uint32
	_            [3]uint32
}

// loosePort has its programs loaded, but attached to nothing.
func loosePort(t testing.TB, d Direction) *Port {
	h, _ := newHosts(t)
	var undo undoList
	t.Cleanup(func() { labtest.Check(t, undo.run()) })
	ns := labtest.Must(openNamespace(h.Path(), func(int) {}, &undo))(t)
	programs := labtest.Must(loadPrograms(variant{direction: d, framing: framing{ethernet: true}}, &undo))(t)
	labtest.Check(t, programs.setTarget(ns, deviceTarget, loopbackIndex))
	port := &Port{Ethernet: true, programs: programs, entry: labtest.Must(programs.newEntry())(t), link: newLink(new(sync.Mutex))}
	programs.useDevice(1)
	labtest.Check(t, port.entry.connect(ns, loopbackIndex)) // where a test run takes place
	port.entry.move(linkNew, linkSteered)
	return port
}

func run(t testing.TB, program *ebpf.Program, frame []byte, in skb) (verdict int32, frameOut []byte, out skb) {
	t.Helper()
	options := ebpf.RunOptions{Data: frame, DataOut: make([]byte, len(frame)+256), Context: in, ContextOut: &out}
	return int32(labtest.Must(program.Run(&options))(t)), options.DataOut, out
}

func datagram(from, to netip.Addr, port uint16, payloadBytes int) []byte {
	link := &layers.Ethernet{SrcMAC: testSource, DstMAC: strangeMAC, EthernetType: layers.EthernetTypeIPv6}
	ip := &layers.IPv6{Version: 6, NextHeader: layers.IPProtocolUDP, SrcIP: from.AsSlice(), DstIP: to.AsSlice()}
	buffer := gopacket.NewSerializeBuffer()
	if err := gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true},
		link, ip, &layers.UDP{DstPort: layers.UDPPort(port)}, make(gopacket.Payload, payloadBytes)); err != nil {
		panic(err)
	}
	return buffer.Bytes()
}

func TestSteerRedirectsOnlyWhileAllIsWell(t *testing.T) {
	port, frame := loosePort(t, Egress), datagram(a6, b6, 9, 100)
	for _, step := range []struct {
		after string
		do    func()
		want  int32
	}{
		{"loading", func() {}, verdictNext},
		{"a beat", port.Beat, verdictRedirect},
		{"losing the device", func() { port.programs.useDevice(0) }, verdictNext},
		{"finding it", func() { port.programs.useDevice(1); port.Beat() }, verdictRedirect},
		{"a pause", port.entry.pause, verdictNext},
	} {
		step.do()
		if verdict, out, _ := run(t, port.programs.SluiceSteer, frame, skb{}); verdict != step.want || !bytes.Equal(out, frame) {
			t.Errorf("after %s the verdict is %d, want %d and the frame unchanged", step.after, verdict, step.want)
		}
	}
	if verdict, _, _ := run(t, port.programs.SluiceGuard, frame, skb{}); verdict != verdictDrop {
		t.Errorf("the guard's verdict on a frame that was not steered is %d", verdict)
	}
}

func TestReturnTakesATagOnceAndHandsOnMarkAndPriority(t *testing.T) {
	port, frame := loosePort(t, Ingress), datagram(a6, b6, 9, 100)
	tagged := slices.Clone(frame)
	port.programs.tag(packet.TagPlace(tagged, packet.Ethernet), &Context{Mark: 0x10, Priority: 6, Return: packet.Return{Target: port.entry.target}})
	verdict, restored, out := run(t, port.programs.SluiceReturn, tagged, skb{})
	if verdict != verdictRedirect || !slices.Equal(out.CB[:2], []uint32{0x10, 6}) || !bytes.Equal(restored, frame) {
		t.Errorf("the verdict is %d, with %v and the frame %x", verdict, out.CB, restored)
	}
	if verdict, _, _ := run(t, port.programs.SluiceReturn, tagged, skb{}); verdict != verdictDrop {
		t.Errorf("the second time the verdict is %d", verdict)
	}
}

func TestAVerifiersRefusalIsNotBlamedOnTheKernelsAge(t *testing.T) {
	labtest.NeedRoot(t)
	_, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.SchedCLS, Instructions: asm.Instructions{asm.Return()}})
	wantRefusal(t, explainBPF(err), nil, "verifier rejected a program")
}
