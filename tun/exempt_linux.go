package tun

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"sluice/internal/sieve"
)

// The exempting program's stack. It copies headers there, for the reason that lookUpDestination gives.
const (
	stackIP        = -40
	stackTransport = stackIP - 16
	stackEtherType = stackTransport - 8
	stackVersion   = stackEtherType - 8
	stackProto     = stackVersion - 8
	stackDSCP      = stackProto - 8
	stackVLAN      = stackDSCP - 8
	stackKey       = stackVLAN - 8
)

// Its registers. Those of the second group replace those of the first.
const (
	headerBytes = asm.R7
	ipLength    = asm.R8

	segments = asm.R8
	cost     = asm.R9
)

const (
	ipv4HeaderBytes = 20
	ipv6HeaderBytes = 40
	udpHeaderBytes  = 8
	tcpHeaderBytes  = 20
)

// exempt is the program that steer hands a packet to before redirecting it. It
// keeps and counts what the sieve picks out. At the least doubt it jumps to
// "engine", and redirects the packet as steer would have.
func (c *Shortcut) exempt(s *sieve.Sieve, ethernet bool, costs *ebpf.Map) asm.Instructions {
	code := asm.Instructions{asm.Mov.Reg(skb, asm.R1), asm.Mov.Imm(asm.R0, 0)}
	for at := int16(stackKey); at < 0; at += 8 {
		code = append(code, asm.StoreMem(asm.RFP, at, asm.R0, asm.DWord))
	}
	var linkBytes int32
	if ethernet {
		code, linkBytes = append(code, readEthernet()...), 14
	}
	return slices.Concat(
		code, readIP(linkBytes), readTransport(linkBytes), measure(costs), c.takeSteps(s.Steps()),
		asm.Instructions{asm.LoadMapValue(sharedAt, c.control.table.FD(), 0).WithSymbol("engine")},
		toDevice(),
		passOn(),
	)
}

// copyToStack copies bytes from the packet's offset in R2.
func copyToStack(at int16, count int32) asm.Instructions {
	return asm.Instructions{
		asm.Mov.Reg(asm.R1, skb),
		asm.Mov.Reg(asm.R3, asm.RFP),
		asm.Add.Imm(asm.R3, int32(at)),
		asm.Mov.Imm(asm.R4, count),
		asm.FnSkbLoadBytes.Call(),
		asm.JNE.Imm(asm.R0, 0, "engine"),
	}
}

func loadBigEndian(into asm.Register, at int16, size asm.Size) asm.Instructions {
	return asm.Instructions{asm.LoadMem(into, asm.RFP, at, size), asm.HostTo(asm.BE, into, size)}
}

// readEthernet takes only a frame whose VLAN tag, if it has one, the kernel has lifted out.
func readEthernet() asm.Instructions {
	const etherTypeAt, vlanID = 12, 0x0fff
	return slices.Concat(
		asm.Instructions{asm.Mov.Imm(asm.R2, etherTypeAt)},
		copyToStack(stackEtherType, 2),
		loadBigEndian(asm.R0, stackEtherType, asm.Half),
		asm.Instructions{
			asm.JEq.Imm(asm.R0, unix.ETH_P_IP, "tag"),
			asm.JNE.Imm(asm.R0, unix.ETH_P_IPV6, "engine"),
			asm.LoadMem(asm.R0, skb, skbHasVLAN, asm.Word).WithSymbol("tag"),
			asm.JEq.Imm(asm.R0, 0, "tagged"),
			asm.LoadMem(asm.R0, skb, skbVLAN, asm.Word),
			asm.And.Imm(asm.R0, vlanID),
			asm.StoreMem(asm.RFP, stackVLAN, asm.R0, asm.DWord).WithSymbol("tagged"),
		},
	)
}

// readIP sets headerBytes and ipLength, and leaves the protocol in R0.
func readIP(linkBytes int32) asm.Instructions {
	const version4WithoutOptions, fragmentBits, dscpBits = 0x45, 0x3fff, 0x3f
	return slices.Concat(
		asm.Instructions{asm.Mov.Imm(asm.R2, linkBytes)},
		copyToStack(stackIP, ipv4HeaderBytes),
		asm.Instructions{
			asm.LoadMem(asm.R0, asm.RFP, stackIP, asm.Byte),
			asm.Mov.Reg(asm.R1, asm.R0),
			asm.RSh.Imm(asm.R1, 4),
			asm.StoreMem(asm.RFP, stackVersion, asm.R1, asm.DWord),
			asm.JEq.Imm(asm.R1, 6, "ipv6"),
			asm.JNE.Imm(asm.R0, version4WithoutOptions, "engine"),
		},
		loadBigEndian(asm.R0, stackIP+6, asm.Half),
		loadBigEndian(ipLength, stackIP+2, asm.Half),
		asm.Instructions{
			asm.JSet.Imm(asm.R0, fragmentBits, "engine"),
			asm.Mov.Imm(headerBytes, ipv4HeaderBytes),
			asm.LoadMem(asm.R1, asm.RFP, stackIP+1, asm.Byte),
			asm.RSh.Imm(asm.R1, 2),
			asm.LoadMem(asm.R0, asm.RFP, stackIP+9, asm.Byte),
			asm.Ja.Label("either"),

			asm.Mov.Imm(asm.R2, linkBytes).WithSymbol("ipv6"),
		},
		copyToStack(stackIP, ipv6HeaderBytes),
		loadBigEndian(ipLength, stackIP+4, asm.Half),
		loadBigEndian(asm.R1, stackIP, asm.Half),
		asm.Instructions{
			asm.Add.Imm(ipLength, ipv6HeaderBytes),
			asm.Mov.Imm(headerBytes, ipv6HeaderBytes),
			asm.RSh.Imm(asm.R1, 6),
			asm.And.Imm(asm.R1, dscpBits),
			asm.LoadMem(asm.R0, asm.RFP, stackIP+6, asm.Byte),

			asm.StoreMem(asm.RFP, stackDSCP, asm.R1, asm.DWord).WithSymbol("either"),
			asm.StoreMem(asm.RFP, stackProto, asm.R0, asm.DWord),
		},
	)
}

// readTransport adds the TCP or UDP header to headerBytes, and checks ipLength against the frame.
func readTransport(linkBytes int32) asm.Instructions {
	const dataOffsetAt, maxPaddingBytes = 12, 64
	return slices.Concat(
		asm.Instructions{
			asm.Mov.Reg(asm.R2, headerBytes),
			asm.Add.Imm(asm.R2, linkBytes),
			asm.JEq.Imm(asm.R0, unix.IPPROTO_UDP, "udp"),
			asm.JNE.Imm(asm.R0, unix.IPPROTO_TCP, "engine"),
		},
		copyToStack(stackTransport, dataOffsetAt+1),
		asm.Instructions{
			asm.LoadMem(asm.R0, asm.RFP, stackTransport+dataOffsetAt, asm.Byte),
			asm.RSh.Imm(asm.R0, 4),
			asm.LSh.Imm(asm.R0, 2),
			asm.JLT.Imm(asm.R0, tcpHeaderBytes, "engine"),
			asm.Add.Reg(headerBytes, asm.R0),
			asm.Ja.Label("lengths"),

			asm.Add.Imm(headerBytes, udpHeaderBytes).WithSymbol("udp"),
		},
		copyToStack(stackTransport, udpHeaderBytes),
		asm.Instructions{
			asm.JLT.Reg(ipLength, headerBytes, "engine").WithSymbol("lengths"),
			asm.LoadMem(asm.R0, skb, skbLength, asm.Word),
			asm.Sub.Imm(asm.R0, linkBytes),
			asm.Sub.Reg(asm.R0, ipLength),
			asm.JGT.Imm(asm.R0, maxPaddingBytes, "engine"), // as is a negative difference
		},
	)
}

// measure sets segments and cost as the engine would.
func measure(costs *ebpf.Map) asm.Instructions {
	const fullSegments = cost // until there is one
	costOfR0 := slices.Concat(
		asm.Instructions{asm.StoreMem(asm.RFP, stackKey, asm.R0, asm.Word)},
		mapAndKey(costs, stackKey),
		asm.Instructions{
			asm.FnMapLookupElem.Call(),
			asm.JEq.Imm(asm.R0, 0, "engine"),
			asm.LoadMem(asm.R0, asm.R0, 0, asm.Word),
		},
	)
	const fullLength = headerBytes
	return slices.Concat(
		asm.Instructions{
			asm.Mov.Reg(fullSegments, ipLength),
			asm.Sub.Reg(fullSegments, headerBytes),
			asm.LoadMem(asm.R1, skb, skbSegmentBytes, asm.Word),
			asm.JEq.Imm(asm.R1, 0, "single"),
			asm.JGT.Reg(fullSegments, asm.R1, "several"),
			asm.Mov.Imm(fullSegments, 0).WithSymbol("single"),
			asm.Ja.Label("last"),

			asm.Sub.Imm(fullSegments, 1).WithSymbol("several"),
			asm.Div.Reg(fullSegments, asm.R1),
			asm.Add.Reg(fullLength, asm.R1),
			asm.Mul.Reg(asm.R1, fullSegments),
			asm.Sub.Reg(ipLength, asm.R1),

			asm.Mov.Reg(asm.R0, ipLength).WithSymbol("last"),
			asm.Mov.Reg(segments, fullSegments),
		},
		costOfR0,
		asm.Instructions{asm.Mov.Reg(cost, asm.R0), asm.Mov.Reg(asm.R0, fullLength)},
		costOfR0,
		asm.Instructions{
			asm.Mul.Reg(asm.R0, segments),
			asm.Add.Reg(cost, asm.R0),
			asm.Add.Imm(segments, 1),
		},
	)
}

func (c *Shortcut) takeSteps(steps []*sieve.Step) (code asm.Instructions) {
	labels := map[*sieve.Step]string{nil: "engine"}
	for i, step := range steps {
		labels[step] = fmt.Sprint("step", i)
	}
	for _, step := range steps {
		var own asm.Instructions
		if step.Field == sieve.Keep {
			own = c.keep(step.Class)
		} else {
			own = append(loadField(step.Field),
				asm.JLT.Imm32(asm.R0, int32(step.Low), labels[step.Outside]),
				asm.JGT.Imm32(asm.R0, int32(step.High), labels[step.Outside]),
				asm.Ja.Label(labels[step.Inside]),
			)
		}
		own[0] = own[0].WithSymbol(labels[step])
		code = append(code, own...)
	}
	return code
}

func loadField(field sieve.Field) asm.Instructions {
	switch field {
	case sieve.Version, sieve.Proto, sieve.DSCP, sieve.VLAN:
		return asm.Instructions{asm.LoadMem(asm.R0, asm.RFP, stackVersion-8*int16(field-sieve.Version), asm.DWord)}
	case sieve.SrcPort, sieve.DstPort:
		return loadBigEndian(asm.R0, stackTransport+2*int16(field-sieve.SrcPort), asm.Half)
	case sieve.Src4, sieve.Dst4:
		return loadBigEndian(asm.R0, stackIP+12+4*int16(field-sieve.Src4), asm.Word)
	}
	return loadBigEndian(asm.R0, stackIP+8+4*int16(field-sieve.Src6), asm.Word)
}

func (c *Shortcut) keep(class int) asm.Instructions {
	kept := &c.control.shared.kept[c.slot][class]
	return asm.Instructions{
		asm.LoadMapValue(asm.R1, c.control.table.FD(), uint32(uintptr(unsafe.Pointer(kept))-uintptr(unsafe.Pointer(c.control.shared)))),
		asm.StoreXAdd(asm.R1, segments, asm.DWord),
		asm.Add.Imm(asm.R1, int32(unsafe.Offsetof(kept.bytes))),
		asm.StoreXAdd(asm.R1, cost, asm.DWord),
		asm.Ja.Label("pass"),
	}
}
