//go:build ignore

// SPDX-License-Identifier: Apache-2.0 OR MIT OR GPL-2.0-only
//
// Adds the owner of a packet's socket to its context. It is a program of its
// own, so that a kernel without these helpers can still steer.

#include "shared.h"

// The kernel offers bpf_fib_lookup only under a licence that suits the GPL.
char _license[] SEC("license") = "Dual MIT/GPL";

const volatile bool ingress;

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

// assign_socket gives an arriving packet the socket that will receive it, in
// place of any other: on a veth it may still have the sender's. Only this copy
// of the packet has it, and that ends in our device.
static __always_inline bool assign_socket(struct __sk_buff *skb, struct scratch *scratch)
{
	const struct packet *p = &scratch->packet;
	__u64 proto = p->fields[FIELD_PROTO].low;
	if (!p->segments || (proto != PROTO_TCP && proto != PROTO_UDP))
		return false;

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
	struct bpf_sock *socket = proto == PROTO_TCP ? bpf_sk_lookup_tcp(skb, tuple, size, BPF_F_CURRENT_NETNS, 0)
						     : bpf_sk_lookup_udp(skb, tuple, size, BPF_F_CURRENT_NETNS, 0);
	if (!socket)
		return false;
	// A socket that listens on every address is found for other hosts' packets too.
	bool ours = socket->state == BPF_TCP_ESTABLISHED || !is_forwarded(skb, p, &scratch->route);
	bool assigned = ours && bpf_sk_assign(skb, socket, 0) == 0;
	bpf_sk_release(socket);
	return assigned;
}

SEC("tc")
int sluice_find_owner(struct __sk_buff *skb)
{
	const struct shared *shared = only_value(&sluice_shared);
	struct scratch *scratch = only_value(&sluice_scratch);
	if (!shared)
		return NEXT;
	barrier_var(scratch); // keeps the two tests apart, as the verifier forbids arithmetic on pointers
	if (!scratch)
		return NEXT;

	// A bridged packet may still have the socket of its sender in a container.
	bool local = ingress ? assign_socket(skb, scratch) : !skb->ingress_ifindex;
	// Every socket has a cgroup, whereas the uid of none looks like that of "nobody".
	if (local && bpf_skb_cgroup_id(skb)) {
		struct context *context = &scratch->context;
		context->flags |= CONTEXT_OWNED;
		context->uid = bpf_get_socket_uid(skb);
#pragma clang loop unroll(full)
		for (int level = 0; level < CGROUP_LEVELS; level++)
			context->cgroups[level] = bpf_skb_ancestor_cgroup_id(skb, level + 1);
	}
	return redirect_to_device(skb, shared);
}
