package ingest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"sluice/internal/offline/ingest/internal/dissect"
	"sluice/internal/offline/pcap"
)

const (
	maxInterfaces    = 4096 // that are told apart in messages
	interfacesListed = 12
)

// NoInterfaceError means that a capture has no packet on an interface that was asked for.
type NoInterfaceError struct{ message string }

func (e *NoInterfaceError) Error() string { return e.message }

// interfaceFilter is a stream of the packets on the wanted interfaces, or on all.
type interfaceFilter struct {
	stream pcap.Stream
	wanted []string

	seen        map[interfaceKey]*seenInterface
	last        *seenInterface
	lastOfFile  *pcap.Interface
	lastIsPlain bool // its frame named no interface of its own
}

// interfaceKey is the file's interface, and the one that a frame's own header gives.
type interfaceKey struct {
	pcap.Interface
	device [24]byte
}

type seenInterface struct {
	key interfaceKey
	pcap.Interface
	packets int64
	wanted  bool
}

func (f *interfaceFilter) Read(p *pcap.Packet) error {
	for {
		if err := f.stream.Read(p); err != nil {
			return err
		}
		on := f.interfaceOf(p)
		if on.packets++; on.wanted {
			return nil
		}
	}
}

func (f *interfaceFilter) interfaceOf(p *pcap.Packet) *seenInterface {
	index, name, ofDevice := dissect.Device(p.Link, p.Data)
	if !ofDevice && f.lastIsPlain && p.Interface == f.lastOfFile {
		return f.last
	}
	f.lastIsPlain, f.lastOfFile = !ofDevice, p.Interface
	var key interfaceKey
	if p.Interface != nil {
		key.Interface, key.HasSiblings = *p.Interface, false
	}
	if copy(key.device[:], name); ofDevice && name == nil {
		key.Number = index
	}
	if f.last != nil && f.last.key == key {
		return f.last
	}
	if f.last = f.seen[key]; f.last == nil {
		f.last = &seenInterface{key: key, Interface: key.Interface}
		f.last.Name = cmp.Or(string(name), key.Name)
		f.last.wanted = f.wanted == nil || slices.ContainsFunc(f.wanted, f.last.isCalled)
		if len(f.seen) < maxInterfaces || f.last.wanted && len(f.seen) < 2*maxInterfaces {
			f.seen[key] = f.last
		}
	}
	return f.last
}

// isCalled takes a description too, since on Windows that is the name that people know.
func (i *seenInterface) isCalled(name string) bool {
	return name == strconv.FormatUint(uint64(i.Number), 10) || name != "" && (name == i.Name || name == i.Description)
}

// check is for the end of the capture.
func (f *interfaceFilter) check() error {
	seen := slices.Collect(maps.Values(f.seen))
	for _, name := range f.wanted {
		if len(seen) == 0 || slices.ContainsFunc(seen, func(i *seenInterface) bool { return i.isCalled(name) }) {
			continue
		}
		message := fmt.Sprintf("no packet is on interface %q; the capture has %s", name, f.list())
		if len(seen) > 1 && !slices.ContainsFunc(seen, func(i *seenInterface) bool { return i.Name != "" && i.Name != "any" }) {
			message += `; it gives no names, but "ip link" on its host shows their indexes`
		}
		return &NoInterfaceError{message}
	}
	return nil
}

// list names the busiest interfaces.
func (f *interfaceFilter) list() string {
	byName := func(a, b *seenInterface) int {
		return cmp.Or(cmp.Compare(a.Number, b.Number), strings.Compare(a.Name, b.Name), strings.Compare(a.Description, b.Description))
	}
	seen := slices.SortedFunc(maps.Values(f.seen), func(a, b *seenInterface) int { return cmp.Or(cmp.Compare(b.packets, a.packets), byName(a, b)) })
	var words []string
	for _, i := range slices.SortedFunc(slices.Values(seen[:min(len(seen), interfacesListed)]), byName) {
		name := strconv.FormatUint(uint64(i.Number), 10)
		if i.key.device[0] != 0 {
			name = strconv.Quote(i.Name)
		} else if known := cmp.Or(i.Name, i.Description); known != "" {
			name += " " + strconv.Quote(known)
		}
		words = append(words, fmt.Sprintf("%s (%s)", name, counted(i.packets, "packet")))
	}
	if len(seen) > interfacesListed {
		words = append(words, fmt.Sprintf("and %d more", len(seen)-interfacesListed))
	}
	return strings.Join(words, ", ")
}
