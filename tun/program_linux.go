package tun

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/features"
	"github.com/cilium/ebpf/rlimit"
	"golang.org/x/sys/unix"
)

// A packet meets the programs in this order:
//
//	interface: steer ─▶ device: guard ─▶ reader ─▶ device: reinject ─▶ interface: steer
//
// They tell each other where it has been through its tc_index, which survives
// a redirect and leaves the mark to firewalls and VPNs. steer clears the note,
// so a second daemon further along the packet's way takes its own turn.
const (
	noteSteered  = 0x51c0
	noteReturned = 0x51c1
)

// Offsets in struct __sk_buff.
const (
	skbLength       = 0
	skbPacketType   = 4
	skbProtocol     = 16
	skbHasVLAN      = 20
	skbVLAN         = 24
	skbNote         = 44  // tc_index
	skbSegmentBytes = 176 // gso_size
)

// Verdicts, the same for a filter and for TCX.
const (
	verdictNext = -1 // on to later filters, as if we were not there
	verdictDrop = 2
)

const (
	skb      = asm.R6
	sharedAt = asm.R7
)

// programs are the three of one direction.
type programs struct {
	steer, guard, reinject *ebpf.Program
	control                *control
}

func loadPrograms(d Direction, ethernet bool, undo *undoList) (p programs, err error) {
	// Before Linux 5.11 eBPF counts as locked memory. If the limit cannot be
	// raised it may still be enough, and the refusal names it when it is not.
	_ = rlimit.RemoveMemlock()
	if p.control, err = newControl(undo); err != nil {
		return p, err
	}

	var leaving, returning asm.Instructions
	if !ethernet {
		leaving = passAllButIP()
	}
	if d == Ingress && features.HaveProgramHelper(ebpf.SchedCLS, asm.FnSkbGetXfrmState) == nil {
		leaving = append(leaving, passDecrypted()...)
	}
	if d == Ingress && ethernet {
		own, err := ebpf.NewMap(&ebpf.MapSpec{Name: "sluice_own_macs", Type: ebpf.LRUHash, KeySize: 8, ValueSize: 1, MaxEntries: 256})
		if err != nil {
			return p, explainBPF(err)
		}
		undo.add(own.Close)
		leaving, returning = append(leaving, learnOwnAddress(own)...), restoreOwnAddress(own)
	}

	if p.steer, err = load("sluice_steer", steer(p.control, leaving, returning), undo); err != nil {
		return p, err
	}
	if p.guard, err = load("sluice_guard", guard(), undo); err != nil {
		return p, err
	}
	p.reinject, err = load("sluice_return", reinject(p.control, d), undo)
	return p, err
}

func load(name string, code asm.Instructions, undo *undoList) (*ebpf.Program, error) {
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Name: name, Type: ebpf.SchedCLS, Instructions: code, License: "Apache-2.0"})
	if err != nil {
		return nil, explainBPF(err)
	}
	undo.add(program.Close)
	return program, nil
}

// steer sends new packets to our device while the reader is alive, and lets
// returned ones go on. leaving may jump to "pass", or to "redirect" just after
// it; returning may jump to "pass".
func steer(b *control, leaving, returning asm.Instructions) asm.Instructions {
	return slices.Concat(
		asm.Instructions{
			asm.Mov.Reg(skb, asm.R1),
			asm.LoadMem(asm.R0, skb, skbNote, asm.Word),
			asm.JEq.Imm(asm.R0, noteReturned, "returned"),

			asm.LoadMapValue(sharedAt, b.table.FD(), 0),
			asm.LoadMem(asm.R0, sharedAt, int16(unsafe.Offsetof(b.shared.paused)), asm.Word),
			asm.JNE.Imm(asm.R0, 0, "pass"),
			asm.FnKtimeGetNs.Call(),
			asm.LoadMem(asm.R1, sharedAt, int16(unsafe.Offsetof(b.shared.steerUntil)), asm.DWord),
			asm.JGT.Reg(asm.R0, asm.R1, "pass"),
		},
		leaving,
		asm.Instructions{
			asm.Mov.Reg(asm.R1, skb).WithSymbol("redirect"),
			asm.LoadMapPtr(asm.R2, b.shortcuts.FD()),
			asm.LoadMem(asm.R3, sharedAt, int16(unsafe.Offsetof(b.shared.shortcut)), asm.Word),
			asm.FnTailCall.Call(), // returns only if there is no shortcut
		},
		toDevice(),
		asm.Instructions{
			asm.Mov.Imm(asm.R0, 0).WithSymbol("returned"),
			asm.StoreMem(skb, skbNote, asm.R0, asm.Word),
		},
		returning,
		passOn(),
	)
}

func toDevice() asm.Instructions {
	return asm.Instructions{
		asm.LoadMem(asm.R1, sharedAt, int16(unsafe.Offsetof(shared{}.deviceIndex)), asm.Word),
		asm.JEq.Imm(asm.R1, 0, "pass"),
		asm.Mov.Imm(asm.R0, noteSteered),
		asm.StoreMem(skb, skbNote, asm.R0, asm.Word),
		asm.Mov.Imm(asm.R2, 0),
		asm.FnRedirect.Call(),
		asm.Return(),
	}
}

func passOn() asm.Instructions {
	return asm.Instructions{asm.Mov.Imm(asm.R0, verdictNext).WithSymbol("pass"), asm.Return()}
}

// guard drops whatever the host itself sends on our device, such as a DHCP
// client's requests, which would otherwise come out of the real interface.
func guard() asm.Instructions {
	return asm.Instructions{
		asm.LoadMem(asm.R1, asm.R1, skbNote, asm.Word),
		asm.Mov.Imm(asm.R0, verdictNext),
		asm.JEq.Imm(asm.R1, noteSteered, "done"),
		asm.Mov.Imm(asm.R0, verdictDrop),
		asm.Return().WithSymbol("done"),
	}
}

// reinject returns everything written to our device to the hook that it came
// from, so the host never receives anything on the device itself.
func reinject(b *control, d Direction) asm.Instructions {
	var flags int32
	if d == Ingress {
		flags = unix.BPF_F_INGRESS
	}
	return asm.Instructions{
		asm.Mov.Imm(asm.R0, noteReturned),
		asm.StoreMem(asm.R1, skbNote, asm.R0, asm.Word),
		asm.LoadMapValue(asm.R1, b.table.FD(), 0),
		asm.LoadMem(asm.R1, asm.R1, int16(unsafe.Offsetof(b.shared.linkIndex)), asm.Word),
		asm.Mov.Imm(asm.R2, flags),
		asm.FnRedirect.Call(),
		asm.Return(),
	}
}

// passAllButIP keeps in the kernel what a TUN device would not take back.
func passAllButIP() asm.Instructions {
	networkOrder := func(protocol uint16) int32 {
		return int32(binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, protocol)))
	}
	return asm.Instructions{
		asm.LoadMem(asm.R0, skb, skbProtocol, asm.Word),
		asm.JEq.Imm(asm.R0, networkOrder(unix.ETH_P_IP), "ip"),
		asm.JNE.Imm(asm.R0, networkOrder(unix.ETH_P_IPV6), "pass"),
		asm.Mov.Imm(asm.R0, 0).WithSymbol("ip"),
	}
}

// passDecrypted keeps in the kernel a packet that arrives a second time, out of
// an IPsec tunnel. It has paid as ESP, and the trip would lose the proof that
// it was encrypted, without which the host's policy drops it.
func passDecrypted() asm.Instructions {
	const stateBytes = 28 // struct bpf_xfrm_state
	return asm.Instructions{
		asm.Mov.Reg(asm.R1, skb),
		asm.Mov.Imm(asm.R2, 0),
		asm.Mov.Reg(asm.R3, asm.RFP),
		asm.Add.Imm(asm.R3, -64),
		asm.Mov.Imm(asm.R4, stateBytes),
		asm.Mov.Imm(asm.R5, 0),
		asm.FnSkbGetXfrmState.Call(),
		asm.JEq.Imm(asm.R0, 0, "pass"),
	}
}

func mapAndKey(m *ebpf.Map, keyAt int32) asm.Instructions {
	return asm.Instructions{
		asm.LoadMapPtr(asm.R1, m.FD()),
		asm.Mov.Reg(asm.R2, asm.RFP),
		asm.Add.Imm(asm.R2, keyAt),
	}
}
