package tun

import (
	"errors"
	"runtime"
	"sync/atomic"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"sluice/tun/internal/bpf"
)

// The values of enum link_state in link.h.
const (
	linkNew uint32 = iota
	linkSteered
	linkLeaving
	linkPaused
)

// linkEntry is one link's part of its programs' maps.
type linkEntry struct {
	programs *programs
	number   uint32
	memory   atomic.Pointer[bpf.SteerLink]
	index    int    // of the interface; 0 while there is none
	target   uint32 // likewise

	// A successor is loaded beside the one in use.
	tables   [2]tableSlot
	hasRules [2]bool
}

// newEntry takes the numbers in turn, so that what is left of a link in the ring is long gone when its number comes again.
func (p *programs) newEntry() (*linkEntry, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for range p.taken {
		number := p.nextNumber
		if p.nextNumber = (number + 1) % len(p.taken); !p.taken[number] {
			p.taken[number], p.links[number] = true, bpf.SteerLink{}
			e := &linkEntry{programs: p, number: uint32(number)}
			e.memory.Store(&p.links[number])
			return e, nil
		}
	}
	return nil, refuse(unix.ENOSPC, "one daemon shapes at most %d interfaces; give the rest to another", len(p.taken))
}

// shared is mapped; keep the entry alive while using it.
func (e *linkEntry) shared() *bpf.SteerLink { return e.memory.Load() }

// slot returns the key of one of the link's two tables, or sets of rules.
func (e *linkEntry) slot(which int) uint32 { return 1 + 2*e.number + uint32(which) }

// move changes the link's state, if that is from.
func (e *linkEntry) move(from, to uint32) {
	if state := &e.shared().State; atomic.LoadUint32(state) == from {
		atomic.CompareAndSwapUint32(state, from, to)
	}
	runtime.KeepAlive(e)
}

func (e *linkEntry) pause() { e.programs.set(&e.shared().State, linkPaused) }

// connect makes an interface the link's, which has none.
func (e *linkEntry) connect(ns *namespace, index int) (err error) {
	p := e.programs
	if err := p.SluiceNumbers.Put(uint32(index), e.number); err != nil {
		return explainBPF(err)
	}
	e.index = index
	if e.target, err = p.newTarget(ns, index); err != nil {
		return err
	}
	p.set(&e.shared().Target, e.target)
	p.set(&e.shared().Index, uint32(index))
	return nil
}

// isConnected reports whether the link's interface is still there, and is the one with that index.
func (e *linkEntry) isConnected(index int) bool {
	return e.index == index && e.programs.hasTarget(e.target)
}

func (e *linkEntry) disconnect() error {
	p, index := e.programs, e.index
	if index == 0 {
		return nil
	}
	e.index = 0
	p.set(&e.shared().Index, 0)
	if err := p.SluiceNumbers.Delete(uint32(index)); err != nil {
		return explainBPF(err)
	}
	return p.removeTarget(e.target)
}

func (e *linkEntry) setBridgeAddress(address uint64) {
	atomic.StoreUint64(&e.shared().BridgeAddress, address)
	runtime.KeepAlive(e)
}

func (e *linkEntry) droppedPackets() uint64 {
	defer runtime.KeepAlive(e)
	return atomic.LoadUint64(&e.shared().DroppedPackets)
}

// release empties the maps of a link that has no interface any more, and frees its number.
func (e *linkEntry) release() (err error) {
	p := e.programs
	// What its port is told from now on must not reach the number's next holder.
	e.memory.Store(&bpf.SteerLink{State: linkPaused, DroppedPackets: e.droppedPackets()})
	for which := range e.tables {
		if slot := &e.tables[which]; slot.mapping != nil {
			err = errors.Join(err, p.SluiceTables.Delete(e.slot(which)))
			slot.table.Store(nil)
			slot.entries, slot.mapping = nil, nil
		}
		if e.hasRules[which] {
			err = errors.Join(err, p.SluiceExempt.Delete(e.slot(which)))
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.taken[e.number] = false
	return errors.Join(err, e.forgetMACs())
}

// ownMAC is a key of sluice_own_macs.
type ownMAC struct {
	Address [6]byte
	Link    uint16
}

func (e *linkEntry) forgetMACs() error {
	macs := e.programs.SluiceOwnMacs
	var ours []ownMAC
	var key ownMAC
	// The programs change the map meanwhile, which can start the listing again.
	for left, err := macs.MaxEntries(), macs.NextKey(nil, &key); err == nil && left > 0; left, err = left-1, macs.NextKey(key, &key) {
		if uint32(key.Link) == e.number {
			ours = append(ours, key)
		}
	}
	for _, key := range ours {
		if err := macs.Delete(key); err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
			return err
		}
	}
	return nil
}
