// Finds the local socket that a parsed packet is for. The kernel offers
// bpf_fib_lookup only to programs under a licence that suits the GPL.
#pragma once

#include "parse.h"

#define MAX_EXTENSIONS 8

enum { AF_INET = 2, AF_INET6 = 10 };

static __always_inline void write_ipv6(__u32 to[4], const struct value *address)
{
	to[0] = bpf_htonl(address->high >> 32);
	to[1] = bpf_htonl(address->high);
	to[2] = bpf_htonl(address->low >> 32);
	to[3] = bpf_htonl(address->low);
}

static __always_inline bool is_forwarded(struct __sk_buff *skb, const struct packet *p, struct bpf_fib_lookup *route)
{
	__builtin_memset(route, 0, sizeof *route);
	route->ifindex = skb->ifindex;
	if (p->fields[FIELD_VERSION].low == 4) {
		route->family = AF_INET;
		route->ipv4_src = bpf_htonl(p->fields[FIELD_SRC].low);
		route->ipv4_dst = bpf_htonl(p->fields[FIELD_DST].low);
	} else {
		route->family = AF_INET6;
		write_ipv6(route->ipv6_src, &p->fields[FIELD_SRC]);
		write_ipv6(route->ipv6_dst, &p->fields[FIELD_DST]);
	}
	long result = bpf_fib_lookup(skb, route, sizeof *route, 0);
	return result == BPF_FIB_LKUP_RET_SUCCESS || result == BPF_FIB_LKUP_RET_NO_NEIGH || result == BPF_FIB_LKUP_RET_FRAG_NEEDED;
}

// find_ports goes on where parse has given up: past IPv4 options and IPv6 extension headers, and into a first fragment.
static __always_inline bool find_ports(struct __sk_buff *skb, bool ethernet, struct scratch *scratch)
{
	const __u16 ipv4_offset = 0x1fff, ipv6_offset = 0xfff8;
	struct packet *p = &scratch->packet;
	__u64 at = ethernet ? ETHERNET_BYTES : 0, *proto = &p->fields[FIELD_PROTO].low;
	switch (p->fields[FIELD_VERSION].low) {
	case 4:
		if (bpf_skb_load_bytes(skb, at, &scratch->ipv4, sizeof scratch->ipv4) || scratch->ipv4.fragment & bpf_htons(ipv4_offset))
			return false;
		at += (scratch->ipv4.version_and_length & 0x0f) * 4;
		break;
	case 6:
		at += sizeof(struct ipv6_header);
#pragma clang loop unroll(full)
		for (int i = 0; i < MAX_EXTENSIONS; i++) {
			const struct ipv6_extension *next = &scratch->extension;
			if (!is_extension(*proto) || bpf_skb_load_bytes(skb, at, &scratch->extension, sizeof *next))
				break;
			if (*proto == PROTO_FRAGMENT && next->offset & bpf_htons(ipv6_offset))
				return false;
			at += *proto == PROTO_FRAGMENT ? 8 : *proto == PROTO_AUTH ? (next->length + 2) * 4 : (next->length + 1) * 8;
			*proto = next->proto;
		}
		break;
	default:
		return false;
	}
	return parse_transport(skb, at, p, &scratch->transport) >= 0;
}

// find_socket's result must be released.
static __always_inline struct bpf_sock *find_socket(struct __sk_buff *skb, struct scratch *scratch)
{
	const struct packet *p = &scratch->packet;
	__u64 proto = p->fields[FIELD_PROTO].low;
	if (proto != PROTO_TCP && proto != PROTO_UDP)
		return 0;

	struct bpf_sock_tuple *tuple = &scratch->tuple;
	__be16 src_port = bpf_htons(p->fields[FIELD_SRC_PORT].low - 1), dst_port = bpf_htons(p->fields[FIELD_DST_PORT].low - 1);
	__u32 size = sizeof tuple->ipv4;
	if (p->fields[FIELD_VERSION].low == 4) {
		tuple->ipv4.saddr = bpf_htonl(p->fields[FIELD_SRC].low);
		tuple->ipv4.daddr = bpf_htonl(p->fields[FIELD_DST].low);
		tuple->ipv4.sport = src_port;
		tuple->ipv4.dport = dst_port;
	} else {
		size = sizeof tuple->ipv6;
		write_ipv6(tuple->ipv6.saddr, &p->fields[FIELD_SRC]);
		write_ipv6(tuple->ipv6.daddr, &p->fields[FIELD_DST]);
		tuple->ipv6.sport = src_port;
		tuple->ipv6.dport = dst_port;
	}
	return proto == PROTO_TCP ? bpf_sk_lookup_tcp(skb, tuple, size, BPF_F_CURRENT_NETNS, 0)
				  : bpf_sk_lookup_udp(skb, tuple, size, BPF_F_CURRENT_NETNS, 0);
}

// is_for is needed because a socket that listens on every address is found for other hosts' packets too.
static __always_inline bool is_for(const struct bpf_sock *socket, struct __sk_buff *skb, struct scratch *scratch)
{
	return socket->state == BPF_TCP_ESTABLISHED || !is_forwarded(skb, &scratch->packet, &scratch->route);
}
