//go:build ignore

// SPDX-License-Identifier: Apache-2.0 OR MIT OR GPL-2.0-only
//
// Stands in front of steer, and lets only one cgroup's packets reach it. Its sockets are
// tagged as they are made, because a socket's cgroup can be read only by assigning
// it to the packet, which would change the way of everybody else's.

#include "shared.h"
#include "parse.h"
#include "socket.h"

char _license[] SEC("license") = "Dual MIT/GPL";

const volatile bool ingress;
const volatile bool ethernet;

struct {
	__uint(type, BPF_MAP_TYPE_SK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC | BPF_F_CLONE); // accepted sockets inherit the tag
	__type(key, int);
	__type(value, __u32);
} sluice_tags SEC(".maps");

// The latest of the cgroup's datagrams that came in fragments.
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1024);
	__type(key, struct datagram);
	__type(value, __u8);
} sluice_datagrams SEC(".maps");

// sluice_steer.
struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} sluice_behind SEC(".maps");

SEC("cgroup/sock_create")
int sluice_tag(struct bpf_sock *socket)
{
	const int allow = 1;
	bpf_sk_storage_get(&sluice_tags, socket, 0, BPF_SK_STORAGE_GET_F_CREATE);
	return allow;
}

// The kernel itself makes the sockets under an MPTCP one, as Go's servers have.
SEC("sockops")
int sluice_tag_tcp(struct bpf_sock_ops *event)
{
	const int allow = 1;
	struct bpf_sock *socket = event->sk;
	if (socket && (event->op == BPF_SOCK_OPS_TCP_LISTEN_CB || event->op == BPF_SOCK_OPS_TCP_CONNECT_CB))
		bpf_sk_storage_get(&sluice_tags, socket, 0, BPF_SK_STORAGE_GET_F_CREATE);
	return allow;
}

static __always_inline bool is_tagged(struct bpf_sock *socket)
{
	return bpf_sk_storage_get(&sluice_tags, socket, 0, 0);
}

// turn_round makes a leaving packet look like its answer, by which its socket is found.
static __always_inline void turn_round(struct packet *p)
{
	struct value address = p->fields[FIELD_SRC], port = p->fields[FIELD_SRC_PORT];
	p->fields[FIELD_SRC] = p->fields[FIELD_DST];
	p->fields[FIELD_SRC_PORT] = p->fields[FIELD_DST_PORT];
	p->fields[FIELD_DST] = address;
	p->fields[FIELD_DST_PORT] = port;
}

static __always_inline bool has_tagged_socket(struct __sk_buff *skb, struct scratch *scratch)
{
	if (!ingress)
		turn_round(&scratch->packet);
	struct bpf_sock *socket = find_socket(skb, scratch);
	bool tagged = socket && is_tagged(socket) && is_for(socket, skb, scratch);
	if (socket)
		bpf_sk_release(socket);
	if (!ingress)
		turn_round(&scratch->packet);
	return tagged;
}

// datagram_of returns null unless the packet is a fragment.
static __always_inline const struct datagram *datagram_of(struct __sk_buff *skb, struct scratch *scratch)
{
	const __u16 more_or_offset = 0x3fff;
	const struct packet *p = &scratch->packet;
	__u32 at = ethernet ? ETHERNET_BYTES : 0, id_bytes = 2;
	if (p->fields[FIELD_VERSION].low == 4) {
		if (bpf_skb_load_bytes(skb, at, &scratch->ipv4, sizeof scratch->ipv4) || !(scratch->ipv4.fragment & bpf_htons(more_or_offset)))
			return 0;
	} else {
		if (!p->fields[FIELD_VERSION].low || bpf_skb_load_bytes(skb, at, &scratch->ipv6, sizeof scratch->ipv6) || scratch->ipv6.proto != PROTO_FRAGMENT)
			return 0;
		at += sizeof(struct ipv6_header);
		id_bytes = 4;
	}
	scratch->datagram = (struct datagram){p->fields[FIELD_SRC], p->fields[FIELD_DST], 0};
	bpf_skb_load_bytes(skb, at + 4, &scratch->datagram.id, id_bytes);
	return &scratch->datagram;
}

static __always_inline bool is_ours(struct __sk_buff *skb)
{
	// A packet that has been through another daemon has that one's device for a socket, and a SYN-ACK has only half of one.
	struct bpf_sock *socket = skb->sk;
	if (!ingress && !skb->ingress_ifindex && socket && (socket = bpf_sk_fullsock(socket)))
		return is_tagged(socket);

	struct scratch *scratch = only_value(&sluice_scratch);
	if (!scratch)
		return false;
	if (parse(skb, ethernet, scratch))
		return has_tagged_socket(skb, scratch);

	// Only a datagram's first fragment has the ports by which to find its socket.
	bool first = find_ports(skb, ethernet, scratch), ours = first && has_tagged_socket(skb, scratch);
	const struct datagram *datagram = datagram_of(skb, scratch);
	if (!datagram)
		return ours;
	if (!first)
		return bpf_map_lookup_elem(&sluice_datagrams, datagram);
	if (ours)
		bpf_map_update_elem(&sluice_datagrams, datagram, datagram, BPF_ANY); // the value means nothing
	else
		bpf_map_delete_elem(&sluice_datagrams, datagram);
	return ours;
}

// gate comes after a daemon's steer, and after the gates that were there before it.
// A returned packet meets them all again, and each leaves it alone.
SEC("tc")
int sluice_gate(struct __sk_buff *skb)
{
	const struct shared *shared = only_value(&sluice_shared);
	if (!shared)
		return NEXT;
	__u32 note = skb->tc_index;
	if (note == NOTE_RETURNED_TO_GATE && skb->cb[CB_DEVICE] == shared->device_index)
		skb->tc_index = NOTE_RETURNED;
	else if ((note >= NOTE_RETURNED && note <= NOTE_RETURNED_TO_GATE) || !is_ours(skb))
		return NEXT;
	bpf_tail_call(skb, &sluice_behind, 0);
	return NEXT;
}
