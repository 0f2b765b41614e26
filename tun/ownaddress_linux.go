package tun

import (
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"
)

// The kernel decides afresh whether a returned frame is for this host, by the
// interface's own MAC address alone. But a bridge also answers to its ports'
// addresses, and a bond to its members'. So steer remembers which addresses
// the kernel took for its own, and restores that verdict.

// learnOwnAddress adds a frame's destination to own, or removes it.
func learnOwnAddress(own *ebpf.Map) asm.Instructions {
	return slices.Concat(
		lookUpDestination(own),
		asm.Instructions{
			asm.LoadMem(asm.R1, skb, skbPacketType, asm.Word),
			asm.JEq.Imm(asm.R1, unix.PACKET_HOST, "own"),
			asm.JEq.Imm(asm.R0, 0, "redirect"),
		},
		mapAndKey(own, keyOnStack),
		asm.Instructions{
			asm.FnMapDeleteElem.Call(),
			asm.Ja.Label("redirect"),
			asm.JNE.Imm(asm.R0, 0, "redirect").WithSymbol("own"),
		},
		mapAndKey(own, keyOnStack),
		asm.Instructions{
			asm.Mov.Reg(asm.R3, asm.R2), // any value will do
			asm.Mov.Imm(asm.R4, unix.BPF_ANY),
			asm.FnMapUpdateElem.Call(),
		},
	)
}

func restoreOwnAddress(own *ebpf.Map) asm.Instructions {
	return slices.Concat(
		asm.Instructions{
			asm.LoadMem(asm.R0, skb, skbPacketType, asm.Word),
			asm.JNE.Imm(asm.R0, unix.PACKET_OTHERHOST, "pass"),
		},
		lookUpDestination(own),
		asm.Instructions{
			asm.JEq.Imm(asm.R0, 0, "pass"),
			asm.Mov.Reg(asm.R1, skb),
			asm.Mov.Imm(asm.R2, unix.PACKET_HOST),
			asm.FnSkbChangeType.Call(),
		},
	)
}

const keyOnStack = -8

// lookUpDestination leaves the frame's destination on the stack, and R0 zero
// unless it is in own. It copies because comparing packet pointers would need CAP_PERFMON.
func lookUpDestination(own *ebpf.Map) asm.Instructions {
	const addressBytes = 6
	return slices.Concat(
		asm.Instructions{
			asm.Mov.Reg(asm.R1, skb),
			asm.Mov.Imm(asm.R2, 0),
			asm.StoreMem(asm.RFP, keyOnStack, asm.R2, asm.DWord),
			asm.Mov.Reg(asm.R3, asm.RFP),
			asm.Add.Imm(asm.R3, keyOnStack),
			asm.Mov.Imm(asm.R4, addressBytes),
			asm.FnSkbLoadBytes.Call(),
		},
		mapAndKey(own, keyOnStack),
		asm.Instructions{asm.FnMapLookupElem.Call()},
	)
}
