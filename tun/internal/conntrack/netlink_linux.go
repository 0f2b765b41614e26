package conntrack

import (
	"encoding/binary"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

var be, native = binary.BigEndian, binary.NativeEndian

// From enum ctattr_l4proto. Each identifier is followed by its type and its code.
const icmpIdentifier, icmpv6Identifier = 4, 7

// socket asks ctnetlink for one connection. The netlink library can only list them all, and allocates.
type socket struct {
	fd       int
	question [256]byte
	answer   [4096]byte
}

func (s *socket) open() (err error) {
	s.fd, err = unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, unix.NETLINK_NETFILTER)
	return err
}

// Close closes the socket.
func (s *socket) Close() error { return unix.Close(s.fd) }

// ask needs no waiting, since the kernel answers within the write.
func (s *socket) ask(key *tuple) (connection, error) {
	const headersBytes = unix.SizeofNlMsghdr + nl.SizeofNfgenmsg
	question := appendTuple(s.question[:headersBytes], key)
	native.PutUint32(question, uint32(len(question)))
	native.PutUint16(question[4:], unix.NFNL_SUBSYS_CTNETLINK<<8|nl.IPCTNL_MSG_CT_GET)
	native.PutUint16(question[6:], unix.NLM_F_REQUEST)
	question[unix.SizeofNlMsghdr] = unix.AF_INET
	if key.version == 6 {
		question[unix.SizeofNlMsghdr] = unix.AF_INET6
	}
	if _, err := unix.Write(s.fd, question); err != nil {
		return connection{}, err
	}
	n, err := unix.Read(s.fd, s.answer[:])
	switch {
	case err != nil:
		return connection{}, err
	case n < headersBytes:
		return connection{}, unix.EBADMSG
	case native.Uint16(s.answer[4:]) != unix.NLMSG_ERROR:
		return readConnection(s.answer[headersBytes:n], key), nil
	}
	if errno := unix.Errno(-int32(native.Uint32(s.answer[unix.SizeofNlMsghdr:]))); errno != unix.ENOENT {
		return connection{}, errno
	}
	return connection{}, nil
}

// addressLayout returns the length of the key's addresses, and the attribute of a source. That of a destination is the next.
func (k *tuple) addressLayout() (bytes int, source uint16) {
	if k.version == 6 {
		return 16, nl.CTA_IP_V6_SRC
	}
	return 4, nl.CTA_IP_V4_SRC
}

// appendTuple calls the key the original direction, but the kernel looks in both.
func appendTuple(message []byte, key *tuple) []byte {
	var addressRoom, protoRoom, bothRoom [96]byte
	var ports [4]byte
	be.PutUint16(ports[:], key.srcPort)
	be.PutUint16(ports[2:], key.dstPort)

	size, source := key.addressLayout()
	addresses := appendAttribute(addressRoom[:0], source, key.src[:size])
	addresses = appendAttribute(addresses, source+1, key.dst[:size])

	proto := appendAttribute(protoRoom[:0], nl.CTA_PROTO_NUM, []byte{key.proto})
	if key.isICMP() {
		identifier := uint16(icmpIdentifier)
		if key.proto == unix.IPPROTO_ICMPV6 {
			identifier = icmpv6Identifier
		}
		proto = appendAttribute(proto, identifier, ports[:2])
		proto = appendAttribute(proto, identifier+1, ports[3:])
		proto = appendAttribute(proto, identifier+2, []byte{0})
	} else {
		proto = appendAttribute(proto, nl.CTA_PROTO_SRC_PORT, ports[:2])
		proto = appendAttribute(proto, nl.CTA_PROTO_DST_PORT, ports[2:])
	}

	both := appendAttribute(bothRoom[:0], nl.CTA_TUPLE_IP|unix.NLA_F_NESTED, addresses)
	both = appendAttribute(both, nl.CTA_TUPLE_PROTO|unix.NLA_F_NESTED, proto)
	return appendAttribute(message, nl.CTA_TUPLE_ORIG|unix.NLA_F_NESTED, both)
}

// readConnection finds the inside host: the source of the direction that is not the key.
func readConnection(attributes []byte, key *tuple) connection {
	c := connection{found: true}
	if mark := attribute(attributes, nl.CTA_MARK); len(mark) == 4 {
		c.mark = be.Uint32(mark)
	}
	c.inside, c.insidePort = sourceOf(attribute(attributes, nl.CTA_TUPLE_ORIG), key)
	if c.inside == key.src && (c.insidePort == key.srcPort || key.isICMP()) {
		c.inside, c.insidePort = sourceOf(attribute(attributes, nl.CTA_TUPLE_REPLY), key)
	}
	return c
}

func sourceOf(direction []byte, key *tuple) (address [16]byte, port uint16) {
	_, source := key.addressLayout()
	copy(address[:], attribute(attribute(direction, nl.CTA_TUPLE_IP), source))
	if value := attribute(attribute(direction, nl.CTA_TUPLE_PROTO), nl.CTA_PROTO_SRC_PORT); len(value) == 2 {
		port = be.Uint16(value)
	}
	return address, port
}

func padded(length int) int { return (length + unix.NLA_ALIGNTO - 1) &^ (unix.NLA_ALIGNTO - 1) }

func appendAttribute(to []byte, kind uint16, value []byte) []byte {
	var padding [unix.NLA_ALIGNTO]byte
	to = native.AppendUint16(to, uint16(unix.SizeofNlAttr+len(value)))
	to = append(native.AppendUint16(to, kind), value...)
	return append(to, padding[:padded(len(value))-len(value)]...)
}

// attribute returns the value of the first attribute of a kind, or nil.
func attribute(all []byte, kind uint16) []byte {
	for len(all) >= unix.SizeofNlAttr {
		length := int(native.Uint16(all))
		if length < unix.SizeofNlAttr || length > len(all) {
			break
		}
		if native.Uint16(all[2:])&nl.NLA_TYPE_MASK == kind {
			return all[unix.SizeofNlAttr:length]
		}
		all = all[min(padded(length), len(all)):]
	}
	return nil
}
