package tun

import (
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"sluice/internal/sieve"
)

// lease is how long a beat keeps packets coming: three beats' time, so that a
// late one changes nothing and a frozen reader is passed by well within a second.
const lease = 600 * time.Millisecond

// shared is the memory that we share with the programs. It fits one page.
type shared struct {
	steerUntil  atomic.Int64  // on CLOCK_MONOTONIC, in nanoseconds
	paused      atomic.Uint32 // 1 stops steering
	deviceIndex atomic.Uint32 // our device; 0 stops steering
	linkIndex   atomic.Uint32 // the interface that packets return to
	shortcut    atomic.Uint32 // the slot in use

	_    [40]byte // to the end of the cache line, since the programs write what follows
	kept [shortcutSlots][sieve.MaxClasses]keptCounts
}

// control controls one direction's programs without system calls.
type control struct {
	shortcuts *ebpf.Map // exempting programs, by slot
	table     *ebpf.Map
	shared    *shared // the table's only value, mapped; keep the control alive while using it

	// Go reads CLOCK_MONOTONIC cheaply but shows only differences, so these tie the two together.
	started       time.Time
	startedKernel time.Duration
}

func newControl(undo *undoList) (*control, error) {
	table, err := ebpf.NewMap(&ebpf.MapSpec{
		Name: "sluice_shared", Type: ebpf.Array, Flags: unix.BPF_F_MMAPABLE,
		KeySize: 4, ValueSize: uint32(unsafe.Sizeof(shared{})), MaxEntries: 1,
	})
	if err != nil {
		return nil, explainBPF(err)
	}
	undo.add(table.Close)
	shortcuts, err := ebpf.NewMap(&ebpf.MapSpec{Name: "sluice_exempts", Type: ebpf.ProgramArray, KeySize: 4, ValueSize: 4, MaxEntries: shortcutSlots})
	if err != nil {
		return nil, explainBPF(err)
	}
	undo.add(shortcuts.Close)

	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now); err != nil {
		return nil, fmt.Errorf("reading the clock: %w", err)
	}
	b := &control{shortcuts: shortcuts, table: table, started: time.Now(), startedKernel: time.Duration(now.Nano())}
	page, err := unix.Mmap(table.FD(), 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, explainBPF(err)
	}
	b.shared = (*shared)(unsafe.Pointer(&page[0]))
	// The page outlives Close, so that a late beat is harmless.
	runtime.AddCleanup(b, func(page []byte) { _ = unix.Munmap(page) }, page)
	return b, nil
}

func (b *control) beat() {
	b.shared.steerUntil.Store(int64(b.startedKernel + time.Since(b.started) + lease))
	runtime.KeepAlive(b)
}

func (b *control) pause() {
	b.shared.paused.Store(1)
	runtime.KeepAlive(b)
}

func (b *control) connect(linkIndex, deviceIndex int) {
	b.shared.linkIndex.Store(uint32(linkIndex))
	b.shared.deviceIndex.Store(uint32(deviceIndex))
	runtime.KeepAlive(b)
}

func (b *control) disconnect() {
	b.shared.deviceIndex.Store(0)
	runtime.KeepAlive(b)
}
