package tun

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/features"
	"github.com/cilium/ebpf/rlimit"

	"sluice/internal/cgroup"
	"sluice/internal/conntrack"
	"sluice/tun/internal/bpf"
)

// objects are those of steer.c that are always loaded.
type objects struct {
	bpf.SteerMaps
	SluiceSteer  *ebpf.Program `ebpf:"sluice_steer"`
	SluiceGuard  *ebpf.Program `ebpf:"sluice_guard"`
	SluiceReturn *ebpf.Program `ebpf:"sluice_return"`
}

// programs are those of one device, with their maps. Their source is in internal/bpf.
type programs struct {
	objects
	*control
	variant
	ring
	order      *order
	links      []bpf.SteerLink // mapped for as long as the control is reachable
	hasAtomics bool
	lastTarget atomic.Uint32

	// Set once they have been asked for.
	conntrack atomic.Pointer[conntrack.Table]
	cgroups   atomic.Pointer[cgroup.Paths]
	undo      *undoList // for those

	mu         sync.Mutex           // guards the rest
	spec       *ebpf.CollectionSpec // until the search for exempt classes is loaded
	hasOwner   bool                 // the program that finds a packet's owner is loaded
	taken      []bool               // as links
	nextNumber int
}

// variant is what must be known of programs before they are loaded.
type variant struct {
	framing
	direction Direction
	gated     bool // they take only one cgroup's packets
	many      bool // a group's links share them
}

// mostLinks returns how many can use the programs at once.
func (v variant) mostLinks() int {
	if v.many {
		return mostInGroup
	}
	return 1
}

// ringFrames returns how many frames may wait for the reader: in all, and of one link.
func (v variant) ringFrames() (all, ofLink uint32) {
	all = uint32(ringLength(v.many) - spareSlots)
	if v.many {
		return all, sharedRingPackets / 16
	}
	return all, all
}

func (v variant) sizeMaps(spec *ebpf.CollectionSpec) {
	links := uint32(v.mostLinks())
	spec.Maps[bpf.SteerMapSluiceLinks].MaxEntries = links
	spec.Maps[bpf.SteerMapSluiceNumbers].MaxEntries = links
	spec.Maps[bpf.SteerMapSluiceTables].MaxEntries = 1 + 2*links
	spec.Maps[bpf.SteerMapSluiceExempt].MaxEntries = 1 + 2*links
	spec.Maps[bpf.SteerMapSluicePorts].MaxEntries += links
	spec.Maps[bpf.SteerMapSluiceTargets].MaxEntries = 1 + links + spec.Maps[bpf.SteerMapSluicePorts].MaxEntries
	spec.Maps[bpf.SteerMapSluiceContexts].MaxEntries = uint32(ringLength(v.many))
	if v.direction == Ingress && v.ethernet {
		spec.Maps[bpf.SteerMapSluiceOwnMacs].MaxEntries += 2 * links
	}
}

func loadPrograms(v variant, undo *undoList) (*programs, error) {
	// Before Linux 5.11 eBPF counts as locked memory. If the limit cannot be
	// raised it may still be enough, and the refusal names it when it is not.
	_ = rlimit.RemoveMemlock()
	p := &programs{variant: v, hasAtomics: hasAtomics(), undo: undo, taken: make([]bool, v.mostLinks())}
	spec, err := bpf.LoadSteer()
	if err != nil {
		return nil, err
	}
	v.sizeMaps(spec)
	factors := make([]uint64, spec.Variables[bpf.SteerVarFactors].Size()/8)
	for i := range factors {
		factors[i] = rand.Uint64() //nolint:gosec // the global source is ChaCha8, seeded by the system
	}
	ringFrames, linkFrames := v.ringFrames()
	if err := errors.Join(
		spec.Variables[bpf.SteerVarFactors].Set(factors),
		spec.Variables[bpf.SteerVarIngress].Set(v.direction == Ingress),
		spec.Variables[bpf.SteerVarGated].Set(v.gated),
		spec.Variables[bpf.SteerVarEthernet].Set(v.ethernet),
		spec.Variables[bpf.SteerVarOffloads].Set(v.virtio),
		spec.Variables[bpf.SteerVarContextSlots].Set(uint32(ringLength(v.many))),
		spec.Variables[bpf.SteerVarRingFrames].Set(ringFrames),
		spec.Variables[bpf.SteerVarLinkFrames].Set(linkFrames),
	); err != nil {
		return nil, err
	}
	failIfMissing(spec.Programs[bpf.SteerProgSluiceSteer], asm.FnSkbGetXfrmState)
	if !p.hasAtomics {
		removeAtomics(spec.Programs[bpf.SteerProgSluiceSteer])
		removeAtomics(spec.Programs[bpf.SteerProgSluiceSearch])
	}
	if err := spec.LoadAndAssign(&p.objects, nil); err != nil {
		return nil, explainBPF(err)
	}
	p.spec = spec
	undo.add(func() error {
		return errors.Join(p.SluiceSteer.Close(), p.SluiceGuard.Close(), p.SluiceReturn.Close(), p.SteerMaps.Close()) //nolint:staticcheck // p.Close would seem to close the programs too
	})
	if p.control, err = newControl(p.SluiceShared); err != nil {
		return nil, err
	}
	p.followOwnFlows(undo)
	var failures [4]error
	p.links, failures[0] = mapValues[bpf.SteerLink](p.control, p.SluiceLinks)
	p.contexts, failures[1] = mapValues[bpf.SteerContext](p.control, p.SluiceContexts)
	p.returns, failures[2] = mapValues[bpf.SteerReturning](p.control, p.SluiceReturns)
	p.order, failures[3] = newOrder(p.control, p.SluiceOrder)
	return p, cmp.Or(failures[:]...)
}

// loadSearch loads the program that finds exempt packets, unless it is there.
func (p *programs) loadSearch() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.spec == nil {
		return nil
	}
	var search struct {
		Program *ebpf.Program `ebpf:"sluice_search"`
	}
	shared := map[string]*ebpf.Map{
		bpf.SteerMapSluiceShared: p.SluiceShared, bpf.SteerMapSluiceScratch: p.SluiceScratch, bpf.SteerMapSluiceExempt: p.SluiceExempt,
		bpf.SteerMapSluiceTables: p.SluiceTables, bpf.SteerMapSluiceOrder: p.SluiceOrder, bpf.SteerMapSluiceLinks: p.SluiceLinks,
		bpf.SteerMapSluiceOwnMacs: p.SluiceOwnMacs, bpf.SteerMapSluiceOwner: p.SluiceOwner, bpf.SteerMapSluicePorts: p.SluicePorts,
		bpf.SteerMapSluiceTargets: p.SluiceTargets, bpf.SteerMapSluiceLock: p.SluiceLock,
	}
	if err := p.spec.LoadAndAssign(&search, &ebpf.CollectionOptions{MapReplacements: shared}); err != nil {
		return explainBPF(err)
	}
	defer func() { _ = search.Program.Close() }() // the table holds it
	if err := p.SluiceSearcher.Put(uint32(0), search.Program); err != nil {
		return explainBPF(err)
	}
	p.spec = nil
	return nil
}

// failIfMissing replaces the calls of a helper that the kernel was built without
// by a failure. A constant would not do: without CAP_PERFMON the verifier checks dead code too.
func failIfMissing(program *ebpf.ProgramSpec, helper asm.BuiltinFunc) {
	if !errors.Is(features.HaveProgramHelper(program.Type, helper), ebpf.ErrNotSupported) {
		return
	}
	for i, call := range program.Instructions {
		if call.IsBuiltinCall() && call.Constant == int64(helper) {
			program.Instructions[i] = asm.Mov.Imm(asm.R0, -1).WithMetadata(call.Metadata)
		}
	}
}

// loadOwner loads the program that finds a packet's owner, unless it is there.
func (p *programs) loadOwner() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.hasOwner {
		return nil
	}
	spec, err := bpf.LoadOwner()
	if err != nil {
		return err
	}
	if err := errors.Join(spec.Variables[bpf.OwnerVarIngress].Set(p.direction == Ingress), spec.Variables[bpf.OwnerVarEthernet].Set(p.ethernet)); err != nil {
		return err
	}
	var owner bpf.OwnerPrograms
	shared := map[string]*ebpf.Map{bpf.OwnerMapSluiceShared: p.SluiceShared, bpf.OwnerMapSluiceScratch: p.SluiceScratch}
	if err := spec.LoadAndAssign(&owner, &ebpf.CollectionOptions{MapReplacements: shared}); err != nil {
		if errors.Is(features.HaveProgramHelper(ebpf.SchedCLS, asm.FnSkbCgroupId), ebpf.ErrNotSupported) {
			return refuse(errors.ErrUnsupported, "this kernel cannot tell a socket's owner; use one with CONFIG_SOCK_CGROUP_DATA")
		}
		return explainBPF(err)
	}
	defer func() { _ = owner.Close() }() // the table holds it
	if err := p.SluiceOwner.Put(uint32(0), owner.SluiceFindOwner); err != nil {
		return explainBPF(err)
	}
	p.hasOwner = true
	return nil
}

// loadStub returns a program that jumps to another for as long as this process lives.
func loadStub(program *ebpf.Program, undo *undoList) (*ebpf.Program, error) {
	var stub bpf.StubObjects
	if err := bpf.LoadStubObjects(&stub, nil); err != nil {
		return nil, explainBPF(err)
	}
	undo.add(stub.Close)
	if err := stub.SluiceJump.Put(uint32(0), program); err != nil {
		return nil, explainBPF(err)
	}
	return stub.SluiceStub, nil
}
