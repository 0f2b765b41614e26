package tun

import (
	"runtime"
	"sync/atomic"

	"github.com/cilium/ebpf"

	"sluice/internal/sieve"
)

// Shortcut keeps the packets that a sieve picks out in the kernel, and counts them.
// A nil Shortcut keeps none.
type Shortcut struct {
	control *control
	slot    uint32 // in the control's shortcuts and counters
	classes int
}

// Slot 0 stays empty, and stands for no shortcut. A new one is loaded beside the one in use.
const shortcutSlots = 3

// keptCounts is what a shortcut has kept of one class.
type keptCounts struct{ packets, bytes atomic.Int64 }

// NewShortcut prepares the successor of the port's present shortcut, and spoils
// any earlier one. It returns nil if the sieve keeps nothing or is too large, or
// if the port is a pair's.
func (p *Port) NewShortcut(s *sieve.Sieve, present *Shortcut) (*Shortcut, error) {
	if p.control == nil || len(s.Steps()) == 0 {
		return nil, nil
	}
	next := &Shortcut{control: p.control, slot: 1, classes: len(s.Classes)}
	if present != nil && present.slot == next.slot {
		next.slot++
	}
	var undo undoList
	defer func() { _ = undo.run() }() // the slot holds the program, and the program its costs
	program, err := next.load(s, p.Ethernet, &undo)
	if err == nil {
		err = p.control.shortcuts.Put(next.slot, program)
	}
	if err != nil {
		return nil, err
	}
	return next, nil
}

func (c *Shortcut) load(s *sieve.Sieve, ethernet bool, undo *undoList) (*ebpf.Program, error) {
	lengths, costs := make([]uint32, s.MTU+1), make([]uint32, s.MTU+1)
	for length := range lengths {
		lengths[length], costs[length] = uint32(length), uint32(s.Cost(length))
	}
	table, err := ebpf.NewMap(&ebpf.MapSpec{Name: "sluice_costs", Type: ebpf.Array, KeySize: 4, ValueSize: 4, MaxEntries: uint32(len(costs))})
	if err != nil {
		return nil, explainBPF(err)
	}
	undo.add(table.Close)
	if _, err := table.BatchUpdate(lengths, costs, nil); err != nil {
		return nil, explainBPF(err)
	}
	return load("sluice_exempt", c.exempt(s, ethernet, table), undo)
}

// Use makes a shortcut the port's, from the next packet on. It makes no system call.
func (p *Port) Use(c *Shortcut) {
	if p.control == nil {
		return
	}
	var slot uint32
	if c != nil {
		slot = c.slot
	}
	p.control.shared.shortcut.Store(slot)
	runtime.KeepAlive(p.control)
}

// Collect reports what was kept since the last call, for each of the sieve's
// classes. Packets count as their segments, and bytes are costs. It makes no system call.
func (c *Shortcut) Collect(report func(class int, packets, bytes int64)) {
	if c == nil {
		return
	}
	for class := range c.classes {
		kept := &c.control.shared.kept[c.slot][class]
		report(class, kept.packets.Swap(0), kept.bytes.Swap(0))
	}
	runtime.KeepAlive(c.control)
}
