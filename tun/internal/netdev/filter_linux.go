package netdev

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"sluice/tun/internal/bpf"
	"sluice/tun/internal/setup"
)

// A filter's name records whether Sluice added the clsact qdisc under it, so
// that the successor of a killed daemon knows whether that may go too.
const (
	guestFilter = "sluice"
	ownerFilter = "sluice+clsact"

	filterHandle  = 0x51c0
	lastFilterTry = 256 // the last priority to try
)

var filterParents = [...]uint32{Egress: netlink.HANDLE_MIN_EGRESS, Ingress: netlink.HANDLE_MIN_INGRESS}

// filterHook is a hook for kernels without TCX. A filter outlives its process,
// so it holds only a stub that jumps to the program through a table. The kernel
// empties the table when our descriptor closes, and the stub then does nothing.
type filterHook struct {
	ns     *Namespace
	link   netlink.Link
	parent uint32
	undo   setup.Undo
}

// HookFilter attaches the program by a tc filter, which every kernel has.
func HookFilter(ns *Namespace, link netlink.Link, d Direction, program *ebpf.Program) (Hook, error) {
	h := &filterHook{ns: ns, link: link, parent: filterParents[d]}
	if err := h.place(d, program); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

func (h *filterHook) place(d Direction, program *ebpf.Program) error {
	stub, err := loadStub(program, &h.undo)
	if err != nil {
		return err
	}
	name, err := h.provideQdisc(d)
	if err != nil {
		return err
	}
	if name == ownerFilter {
		h.undo.Add(func() error { return removeQdiscIfEmpty(h.ns, h.link) })
	}

	// First in line, later filters see each packet once. A priority that holds
	// another kind of filter is refused with EINVAL.
	filter := &netlink.BpfFilter{Fd: stub.FD(), Name: name, DirectAction: true, FilterAttrs: netlink.FilterAttrs{
		LinkIndex: h.link.Attrs().Index, Parent: h.parent, Handle: filterHandle, Protocol: unix.ETH_P_ALL,
	}}
	for filter.Priority = 1; filter.Priority <= lastFilterTry; filter.Priority++ {
		if err = h.ns.FilterAdd(filter); !errors.Is(err, unix.EINVAL) {
			break
		}
	}
	if err != nil {
		return setup.Refuse(err, "cannot add a filter to %s (%v); run `modprobe cls_bpf`, and use no shared filter block on it", h.link.Attrs().Name, err)
	}
	h.undo.Add(func() error { _, err := removeOurFilters(h.ns, h.link, h.parent); return err })
	return nil
}

// provideQdisc adds a clsact qdisc unless a qdisc that will serve is there,
// and returns the name that our filter should bear.
func (h *filterHook) provideQdisc(d Direction) (filterName string, err error) {
	dev := h.link.Attrs().Name
	kind, err := filterQdisc(h.ns, h.link)
	switch {
	case err != nil:
		return "", err
	case kind == "":
		if err := h.ns.QdiscAdd(clsact(h.link)); err != nil {
			return "", setup.Refuse(err, "cannot add a clsact qdisc to %s (%v); run `modprobe sch_ingress`", dev, err)
		}
		return ownerFilter, nil
	case kind == "ingress" && d == Egress:
		return "", setup.Refuse(errors.ErrUnsupported,
			"%s has an ingress qdisc, which leaves no egress hook before Linux 6.6; move its filters to a clsact qdisc", dev)
	}
	filters, err := listFilters(h.ns, h.link, filterParents[:]...)
	if slices.ContainsFunc(filters, func(f netlink.Filter) bool { return ourName(f) == ownerFilter }) {
		return ownerFilter, err
	}
	return guestFilter, err
}

func (h *filterHook) runsOn(link netlink.Link) bool {
	if link.Attrs().Index != h.link.Attrs().Index {
		return false
	}
	filters, err := listFilters(h.ns, link, h.parent)
	return err == nil && slices.ContainsFunc(filters, func(f netlink.Filter) bool { return ourName(f) != "" })
}

func (h *filterHook) Close() error {
	return h.undo.Run()
}

// SweepFilters removes what a killed daemon left on those directions of link.
func (ns *Namespace) SweepFilters(link netlink.Link, directions ...Direction) error {
	var parents []uint32
	for _, d := range directions {
		parents = append(parents, filterParents[d])
	}
	ownsQdisc, err := removeOurFilters(ns, link, parents...)
	if err != nil || !ownsQdisc {
		return err
	}
	return removeQdiscIfEmpty(ns, link)
}

func removeOurFilters(ns *Namespace, link netlink.Link, parents ...uint32) (ownsQdisc bool, err error) {
	// One parent at a time, because an ingress qdisc lists its filters under both.
	for _, parent := range parents {
		filters, err := listFilters(ns, link, parent)
		if err != nil {
			return false, err
		}
		for _, filter := range filters {
			name := ourName(filter)
			if name == "" {
				continue
			}
			ownsQdisc = ownsQdisc || name == ownerFilter
			if err := ns.FilterDel(&netlink.BpfFilter{FilterAttrs: *filter.Attrs(), Fd: -1}); err != nil && !IsGone(err) {
				return false, fmt.Errorf("removing our filter from %s: %w", link.Attrs().Name, err)
			}
		}
	}
	return ownsQdisc, nil
}

// removeQdiscIfEmpty spares a qdisc that others have put filters on since we added it.
func removeQdiscIfEmpty(ns *Namespace, link netlink.Link) error {
	if kind, err := filterQdisc(ns, link); err != nil || kind != "clsact" {
		return err
	}
	if filters, err := listFilters(ns, link, filterParents[:]...); err != nil || len(filters) > 0 {
		return err
	}
	if err := ns.QdiscDel(clsact(link)); err != nil && !IsGone(err) {
		return fmt.Errorf("removing our clsact qdisc from %s: %w", link.Attrs().Name, err)
	}
	return nil
}

// ourName returns the name of a filter of Sluice's, and "" for any other.
func ourName(filter netlink.Filter) string {
	if f, ok := filter.(*netlink.BpfFilter); ok && f.Handle == filterHandle && (f.Name == guestFilter || f.Name == ownerFilter) {
		return f.Name
	}
	return ""
}

func clsact(link netlink.Link) netlink.Qdisc {
	return &netlink.Clsact{QdiscAttrs: netlink.QdiscAttrs{
		LinkIndex: link.Attrs().Index, Parent: netlink.HANDLE_CLSACT, Handle: netlink.MakeHandle(0xffff, 0),
	}}
}

// filterQdisc returns "clsact", "ingress" or, if link has neither, "".
func filterQdisc(ns *Namespace, link netlink.Link) (string, error) {
	qdiscs, err := retryDump(func() ([]netlink.Qdisc, error) { return ns.QdiscList(link) })
	if err != nil {
		return "", fmt.Errorf("listing the qdiscs of %s: %w", link.Attrs().Name, err)
	}
	for _, qdisc := range qdiscs {
		if qdisc.Attrs().Parent == netlink.HANDLE_CLSACT {
			return qdisc.Type(), nil
		}
	}
	return "", nil
}

func listFilters(ns *Namespace, link netlink.Link, parents ...uint32) (all []netlink.Filter, err error) {
	for _, parent := range parents {
		filters, err := retryDump(func() ([]netlink.Filter, error) { return ns.FilterList(link, parent) })
		if err != nil {
			return nil, fmt.Errorf("listing the filters of %s: %w", link.Attrs().Name, err)
		}
		all = append(all, filters...)
	}
	return all, nil
}

// loadStub returns a program that jumps to another for as long as this process lives.
func loadStub(program *ebpf.Program, undo *setup.Undo) (*ebpf.Program, error) {
	var stub bpf.StubObjects
	if err := bpf.LoadStubObjects(&stub, nil); err != nil {
		return nil, bpf.Explain(err)
	}
	undo.Add(stub.Close)
	if err := stub.SluiceJump.Put(uint32(0), program); err != nil {
		return nil, bpf.Explain(err)
	}
	return stub.SluiceStub, nil
}
