package tun

import (
	"errors"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"sluice/internal/fastpath"
)

// tableSlot is one of the two places for a fast path's table.
type tableSlot struct {
	table   atomic.Pointer[fastpath.Table] // the last that was laid out there
	entries []fastpath.Entry
	mapping *mapping
}

// mapping is unmapped once nothing refers to it.
type mapping struct{ _ *byte }

// LoadFastPath prepares the successor of the port's present table, from a policy's
// FastPathLayout, and spoils any earlier one. It returns nil if the layout is, or if the port
// is a pair's. A kernel that cannot keep the buckets gives [errors.ErrUnsupported].
func (p *Port) LoadFastPath(layout *fastpath.Layout, present *fastpath.Table) (*fastpath.Table, error) {
	if layout == nil || p.programs == nil {
		return nil, nil
	}
	if !p.programs.hasAtomics {
		return nil, errNoAtomics
	}
	which := 0
	if present != nil && p.entry.tables[which].table.Load() == present {
		which++
	}
	slot := &p.entry.tables[which]
	// A new array costs milliseconds, and most changes of policy can do without.
	if length := layout.Entries(); len(slot.entries) < length || len(slot.entries) > 2*length {
		array, err := ebpf.NewMap(&ebpf.MapSpec{
			Name: "sluice_table", Type: ebpf.Array, Flags: unix.BPF_F_MMAPABLE | unix.BPF_F_INNER_MAP,
			KeySize: 4, ValueSize: uint32(unsafe.Sizeof(fastpath.Entry{})), MaxEntries: uint32(length),
		})
		if err != nil {
			return nil, explainBPF(err)
		}
		defer func() { _ = array.Close() }() // the slot holds it
		owner := new(mapping)
		entries, err := mapValues[fastpath.Entry](owner, array)
		if err != nil {
			return nil, err
		}
		if err := p.programs.SluiceTables.Put(p.entry.slot(which), array); err != nil {
			return nil, explainBPF(err)
		}
		slot.entries, slot.mapping = entries, owner
	}
	table := fastpath.NewTable(layout, slot.entries, slot.mapping, p.programs.started.Add(-p.programs.startedKernel))
	slot.table.Store(table)
	return table, nil
}

// UseFastPath makes a table the port's, from the next packet on. Nil brings
// every packet that is not exempt to the reader. It makes no system call.
func (p *Port) UseFastPath(table *fastpath.Table) {
	if p.programs == nil {
		return
	}
	var number uint32
	for i := range p.entry.tables {
		if table != nil && p.entry.tables[i].table.Load() == table {
			number = p.entry.slot(i)
		}
	}
	p.programs.set(&p.entry.shared().FastSlot, number)
}

var errNoAtomics = refuse(errors.ErrUnsupported, "this kernel cannot share token buckets with eBPF; that needs Linux 5.12, or 5.18 on arm64")

// hasAtomics reports whether programs may use the atomic operations that return a value.
var hasAtomics = sync.OnceValue(func() bool {
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.SchedCLS, Instructions: atomicsProbe()})
	if err == nil {
		_ = program.Close() // it holds no data
	}
	return err == nil
})

func atomicsProbe() asm.Instructions {
	fetchAdd := asm.FetchAdd.Mem(asm.RFP, asm.R0, asm.DWord, -8)
	fetchAdd.Constant = unix.BPF_ADD | unix.BPF_FETCH // without this the library encodes a plain add, which every kernel takes
	return asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.StoreMem(asm.RFP, -8, asm.R0, asm.DWord), fetchAdd, asm.Return()}
}

// removeAtomics lets an older kernel load a program, which must then never be given a table.
func removeAtomics(program *ebpf.ProgramSpec) {
	for i, ins := range program.Instructions {
		if op := ins.OpCode.AtomicOp(); op != asm.InvalidAtomic && op != asm.AddAtomic {
			program.Instructions[i] = asm.AddAtomic.Mem(ins.Dst, ins.Src, ins.OpCode.Size(), ins.Offset).WithMetadata(ins.Metadata)
		}
	}
}
