//go:build ignore

// SPDX-License-Identifier: Apache-2.0 OR MIT OR GPL-2.0-only
//
// Adds the owner of a packet's socket to its context. It is a program of its
// own, so that a kernel without these helpers can still steer.

#include "shared.h"
#include "socket.h"

char _license[] SEC("license") = "Dual MIT/GPL";

const volatile bool ingress;
const volatile bool ethernet;

// assign_socket gives an arriving packet the socket that will receive it, in
// place of any other: on a veth it may still have the sender's.
static __always_inline bool assign_socket(struct __sk_buff *skb, struct scratch *scratch)
{
	if (!scratch->packet.segments && !find_ports(skb, ethernet, scratch))
		return false;
	struct bpf_sock *socket = find_socket(skb, scratch);
	if (!socket)
		return false;
	bool assigned = is_for(socket, skb, scratch) && bpf_sk_assign(skb, socket, 0) == 0;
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
	return redirect_to_device(skb, shared, &scratch->context);
}
